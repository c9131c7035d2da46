taichi_like_add_test(codegen_tests taichi_like_codegen)
target_compile_definitions(codegen_tests PRIVATE PASS_CASES="${CMAKE_CURRENT_SOURCE_DIR}/passes")
