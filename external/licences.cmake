# Defines taichi_like_copy_licences(folder), for the code that is linked into what we distribute.

set(TAICHI_LIKE_LICENSES "" CACHE PATH "A folder with a NAME.txt for each library, in place of Debian's")
foreach(library llvm:llvm-22-dev zstd:libzstd-dev zlib:zlib1g-dev fmt:libfmt-dev eigen:libeigen3-dev
                json:nlohmann-json3-dev minizip:libminizip-dev sleef:libsleef-dev)
  string(REPLACE ":" ";" library ${library})
  list(GET library 0 name)
  list(GET library 1 package)
  string(TOUPPER TAICHI_LIKE_${name}_LICENSE licence)
  find_file(${licence} NAMES ${name}.txt copyright NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
            PATHS ${TAICHI_LIKE_LICENSES} /usr/share/doc/${package})
endforeach()
if(TAICHI_LIKE_PYTHON)
  file(GLOB pybind11_metadata ${pybind11_DIR}/../../../../pybind11-*.dist-info)
  find_file(TAICHI_LIKE_PYBIND11_LICENSE LICENSE PATHS ${pybind11_metadata} PATH_SUFFIXES licenses
            NO_DEFAULT_PATH)
endif()

function(taichi_like_copy_licences folder)
  foreach(name libdevice llvm zstd zlib fmt eigen json minizip sleef pybind11)
    string(TOUPPER TAICHI_LIKE_${name}_LICENSE licence)
    if(${licence})
      configure_file(${${licence}} ${folder}/${name}.txt COPYONLY)
    endif()
  endforeach()
endfunction()
