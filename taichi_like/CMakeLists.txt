file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB api_sources CONFIGURE_DEPENDS api/impl/*.cpp)
list(REMOVE_ITEM sources ${api_sources})
add_library(taichi_like_core STATIC ${sources})
taichi_like_configure(taichi_like_core)
target_link_libraries(taichi_like_core PUBLIC taichi_like_runtime taichi_like_codegen)
target_link_libraries(taichi_like_core PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)
set_source_files_properties(library/solvers/cholesky.cpp PROPERTIES COMPILE_DEFINITIONS
                            EIGEN_MPL2_ONLY)

if(NOT TAICHI_LIKE_CPP)
  return()
endif()

# The C++ front end, with everything else hidden inside it.
add_library(taichi_like SHARED ${api_sources})
add_library(taichi_like::taichi_like ALIAS taichi_like)
taichi_like_configure(taichi_like)
target_compile_features(taichi_like PUBLIC cxx_std_20)
target_include_directories(taichi_like SYSTEM PRIVATE ${TAICHI_LIKE_MINIZIP_HEADERS})
target_link_libraries(taichi_like PRIVATE taichi_like_core nlohmann_json::nlohmann_json
                      ${TAICHI_LIKE_MINIZIP} ${TAICHI_LIKE_ZLIB})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/impl/exports.map)
target_link_options(taichi_like PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined
                    LINKER:--exclude-libs,ALL)
set_target_properties(taichi_like PROPERTIES LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(package.cmake)
