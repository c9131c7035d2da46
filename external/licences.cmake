# Defines taichi_like_copy_licences(folder), for the code that is linked into what we distribute.

set(documents /usr/share/doc)
find_file(TAICHI_LIKE_LLVM_LICENSE NAMES copyright LICENSE.TXT NO_DEFAULT_PATH
          PATHS ${documents}/llvm-22-dev ${TAICHI_LIKE_LLVM_TOOLS}/../include/llvm/Support)
find_file(TAICHI_LIKE_ZSTD_LICENSE copyright PATHS ${documents}/libzstd-dev NO_DEFAULT_PATH)
find_file(TAICHI_LIKE_FMT_LICENSE copyright PATHS ${documents}/libfmt-dev NO_DEFAULT_PATH)
find_file(TAICHI_LIKE_EIGEN_LICENSE copyright PATHS ${documents}/libeigen3-dev NO_DEFAULT_PATH)
find_file(TAICHI_LIKE_JSON_LICENSE copyright PATHS ${documents}/nlohmann-json3-dev NO_DEFAULT_PATH)
find_file(TAICHI_LIKE_MINIZIP_LICENSE copyright PATHS ${documents}/libminizip-dev NO_DEFAULT_PATH)
if(TAICHI_LIKE_PYTHON)
  file(GLOB pybind11_metadata ${pybind11_DIR}/../../../../pybind11-*.dist-info)
  find_file(TAICHI_LIKE_PYBIND11_LICENSE LICENSE PATHS ${pybind11_metadata} PATH_SUFFIXES licenses
            NO_DEFAULT_PATH)
endif()

function(taichi_like_copy_licences folder)
  foreach(name libdevice llvm zstd fmt eigen json minizip pybind11)
    string(TOUPPER TAICHI_LIKE_${name}_LICENSE licence)
    if(${licence})
      configure_file(${${licence}} ${folder}/${name}.txt COPYONLY)
    endif()
  endforeach()
endfunction()
