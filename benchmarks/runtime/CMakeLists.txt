foreach(name allocation dispatch launch)
  add_executable(${name}_benchmark ${name}.cpp)
  taichi_like_configure(${name}_benchmark)
  set_target_properties(${name}_benchmark PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
target_link_libraries(allocation_benchmark PRIVATE taichi_like_runtime)
target_link_libraries(dispatch_benchmark PRIVATE taichi_like_runtime)
target_link_libraries(launch_benchmark PRIVATE taichi_like)
