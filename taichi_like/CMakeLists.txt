# Settings and Context need no compiler, so their tests link without LLVM.
file(GLOB context_sources CONFIGURE_DEPENDS core/context.cpp core/settings*.cpp)
add_library(taichi_like_context STATIC ${context_sources})
taichi_like_configure(taichi_like_context)
target_link_libraries(taichi_like_context PUBLIC taichi_like_runtime)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${context_sources})
add_library(taichi_like_core STATIC ${sources})
taichi_like_configure(taichi_like_core)
target_link_libraries(taichi_like_core PUBLIC taichi_like_context taichi_like_codegen)
