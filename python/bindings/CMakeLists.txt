set(TAICHI_LIKE_MODULE_DIR ${PROJECT_SOURCE_DIR}/python/taichi_like CACHE PATH
    "Where the Python module is written")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
taichi_like_configure(_core)
target_link_libraries(_core PRIVATE taichi_like_core)
# Our LLVM stays invisible to any other copy in the process, such as Numba's.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TAICHI_LIKE_MODULE_DIR})
set_source_files_properties(runtime.cpp PROPERTIES COMPILE_DEFINITIONS
  "TAICHI_LIKE_VERSION=\"${PROJECT_VERSION}\";TAICHI_LIKE_LLVM_VERSION=\"${TAICHI_LIKE_LLVM_VERSION}\"")

taichi_like_copy_licences(${TAICHI_LIKE_MODULE_DIR}/licenses)
