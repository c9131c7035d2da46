# Finds every outside dependency. A missing one stops the build with the package to install.

find_package(Threads REQUIRED)

find_package(fmt 9 QUIET)
if(NOT fmt_FOUND)
  message(FATAL_ERROR "fmt 9 or newer was not found. Install libfmt-dev, or run scripts/setup.")
endif()
# Header-only, so that the wheel needs no libfmt.
add_library(taichi_like_fmt INTERFACE)
target_link_libraries(taichi_like_fmt INTERFACE fmt::fmt-header-only)

find_package(Eigen3 3.4 CONFIG QUIET)
if(NOT Eigen3_FOUND)
  message(FATAL_ERROR "Eigen 3.4 was not found. Install libeigen3-dev, or run scripts/setup.")
endif()

find_package(nlohmann_json 3.11 CONFIG QUIET)
if(NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "nlohmann/json 3.11 or newer was not found. "
                      "Install nlohmann-json3-dev, or run scripts/setup.")
endif()

find_library(TAICHI_LIKE_SLEEF sleef)
if(NOT TAICHI_LIKE_SLEEF)
  message(FATAL_ERROR "SLEEF was not found. Install libsleef-dev, or run scripts/setup.")
endif()

# For the checkpoints of C++ programs. It is static where possible, so that users need not have it.
find_library(TAICHI_LIKE_MINIZIP NAMES libminizip.a minizip NAMES_PER_DIR)
find_path(TAICHI_LIKE_MINIZIP_HEADERS minizip/zip.h)
if(NOT TAICHI_LIKE_MINIZIP AND TAICHI_LIKE_CPP)
  message(FATAL_ERROR "minizip was not found. Install libminizip-dev, or run scripts/setup.")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/llvm.cmake)

if(TAICHI_LIKE_PYTHON OR Python_EXECUTABLE)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/libdevice.cmake)

if(TAICHI_LIKE_PYTHON)
  if(NOT Python_Development.Module_FOUND)
    message(FATAL_ERROR "Python 3.10 or newer with its headers was not found. "
                        "Install python3-dev, or run scripts/setup.")
  endif()
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(pybind11 3 CONFIG QUIET HINTS ${pybind11_hint})
  if(NOT pybind11_FOUND)
    message(FATAL_ERROR "pybind11 3 was not found. Install it for ${Python_EXECUTABLE} with pip, "
                        "or run scripts/setup.")
  endif()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/licences.cmake)

if(TAICHI_LIKE_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock)
    message(FATAL_ERROR "GoogleTest was not found. Install libgtest-dev and libgmock-dev, "
                        "or configure with -DTAICHI_LIKE_TESTS=OFF.")
  endif()
endif()
