# These tests see only what a user's program does: the public headers and the shared library.
taichi_like_add_test(cpp_tests taichi_like ${CMAKE_DL_LIBS})
