taichi_like_add_test(codegen_tests taichi_like_codegen)
target_compile_definitions(codegen_tests PRIVATE PASS_CASES="${CMAKE_CURRENT_SOURCE_DIR}/passes")

find_program(TAICHI_LIKE_PTXAS ptxas HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(TAICHI_LIKE_PTXAS)
  target_compile_definitions(codegen_tests PRIVATE PTXAS="${TAICHI_LIKE_PTXAS}")
endif()
