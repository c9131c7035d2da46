file(GLOB emulator_sources CONFIGURE_DEPENDS ptx/*.cpp)
add_library(ptx_emulator OBJECT ${emulator_sources})
taichi_like_configure(ptx_emulator)
target_compile_options(ptx_emulator PRIVATE -frounding-math)

# Builds a stand-in for libcuda.so.1 in its own folder under fake_cuda/.
function(add_fake_driver target folder)
  add_library(${target} SHARED library/gpu.cpp library/device_calls.cpp library/memory_calls.cpp
              library/graph_calls.cpp library/kernels.cpp ${ARGN})
  taichi_like_configure(${target})
  target_link_libraries(${target} PRIVATE ptx_emulator)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_cuda/${folder})
endfunction()

add_fake_driver(fake_cuda current library/library_calls.cpp library/link_calls.cpp
                library/pool_calls.cpp)
add_fake_driver(fake_cuda_without_pools without_pools)

add_library(fake_nvml SHARED library/nvml.cpp)
taichi_like_configure(fake_nvml)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_cuda/current)

# The runtime's dlopen finds the library that the program is linked with. DT_RPATH, unlike
# DT_RUNPATH, comes before a real driver on LD_LIBRARY_PATH.
taichi_like_add_test(fake_cuda_tests taichi_like_core fake_cuda)
target_link_options(fake_cuda_tests PRIVATE LINKER:--disable-new-dtags)
set_target_properties(fake_cuda_tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
add_dependencies(fake_cuda_tests fake_cuda_without_pools fake_nvml)
