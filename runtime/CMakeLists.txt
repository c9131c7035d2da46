taichi_like_add_library(taichi_like_runtime)
target_link_libraries(taichi_like_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
