# Adds a GoogleTest program of every .cpp file in the current folder, linked with the other arguments.
function(taichi_like_add_test target)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${target} ${sources})
  taichi_like_configure(${target})
  # Test bodies are slow to optimise and gain nothing from it.
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_test(NAME ${target} COMMAND ${target})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
