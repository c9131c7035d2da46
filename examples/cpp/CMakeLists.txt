# A project of its own: copy this folder anywhere, and point CMAKE_PREFIX_PATH at the package.
cmake_minimum_required(VERSION 3.21)
project(taichi_like_examples LANGUAGES CXX)

if(NOT TARGET taichi_like::taichi_like)
  find_package(taichi_like REQUIRED)
endif()

enable_testing()
foreach(name saxpy heat nbody mpm sph wave_recovery)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE taichi_like::taichi_like)
  add_test(NAME example_${name} COMMAND ${name} --arch cpu)
endforeach()
