cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(taichi_like VERSION ${version} LANGUAGES CXX)

option(TAICHI_LIKE_PYTHON "Build the Python module" ON)
option(TAICHI_LIKE_CPP "Build the C++ library" ON)
# A source distribution has no tests.
if(PROJECT_IS_TOP_LEVEL AND EXISTS ${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt)
  set(has_tests ON)
endif()
option(TAICHI_LIKE_TESTS "Build the C++ tests, examples and benchmarks" ${has_tests})
option(TAICHI_LIKE_PORTABLE "Link the C++ runtime statically, for older systems" OFF)
option(TAICHI_LIKE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Paths relative to the checkout let several checkouts share cache hits.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

# Gives a target the project's include root, warnings and dead-code removal.
function(taichi_like_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -ffunction-sections -fdata-sections
                         $<$<BOOL:${TAICHI_LIKE_WERROR}>:-Werror>)
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:--as-needed
                      LINKER:--build-id)  # the disk cache's key
  target_link_libraries(${target} PRIVATE taichi_like_fmt)
  if("${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_LIBRARY_ARCHITECTURE}" MATCHES aarch64)
    # The constant folder must round as the code does that it stands for.
    target_compile_options(${target} PRIVATE -ffp-contract=off -Wno-psabi)
    # GCC 12 has the type under ARM's name alone.
    set(old_gcc $<AND:$<CXX_COMPILER_ID:GNU>,$<VERSION_LESS:$<CXX_COMPILER_VERSION>,13>>)
    target_compile_definitions(${target} PUBLIC $<${old_gcc}:_Float16=__fp16>)
  endif()
  if(TAICHI_LIKE_PORTABLE)
    # libgcc comes before libgcc_s, which then gives only the unwinder. That must be shared, since
    # exceptions pass through other libraries.
    target_link_options(${target} PRIVATE -static-libstdc++ -shared-libgcc)
    set(CMAKE_CXX_STANDARD_LIBRARIES -lgcc CACHE STRING "" FORCE)
  endif()
endfunction()

# Adds a static library of every .cpp file under the current folder.
function(taichi_like_add_library target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} STATIC ${sources})
  taichi_like_configure(${target})
endfunction()

include(external/dependencies.cmake)

add_subdirectory(runtime)
add_subdirectory(codegen)
add_subdirectory(taichi_like)
if(TAICHI_LIKE_PYTHON)
  add_subdirectory(python/bindings)
endif()
if(TAICHI_LIKE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks/runtime)
  add_subdirectory(examples/cpp)
endif()
