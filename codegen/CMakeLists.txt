taichi_like_add_library(taichi_like_codegen)
target_link_libraries(taichi_like_codegen PRIVATE taichi_like_llvm ${TAICHI_LIKE_SLEEF})
set_source_files_properties(targets/cuda/libdevice.cpp PROPERTIES
                            COMPILE_DEFINITIONS TAICHI_LIKE_LIBDEVICE="${TAICHI_LIKE_LIBDEVICE}"
                            OBJECT_DEPENDS ${TAICHI_LIKE_LIBDEVICE})
