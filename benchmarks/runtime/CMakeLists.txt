foreach(name allocation dispatch)
  add_executable(${name}_benchmark ${name}.cpp)
  taichi_like_configure(${name}_benchmark)
  target_link_libraries(${name}_benchmark PRIVATE taichi_like_runtime)
  set_target_properties(${name}_benchmark PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
