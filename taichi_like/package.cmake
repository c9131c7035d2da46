# Installs the library, its headers and the files that find_package(taichi_like) reads.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Two public headers belong to runtime/. They move under taichi_like/, which is all that we claim.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} taichi_like.h api/*.h)
foreach(header ${headers} taichi_like/core/settings.h runtime/device_info.h runtime/errors.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(REPLACE "#include \"runtime/" "#include \"taichi_like/runtime/" text "${text}")
  string(REGEX REPLACE "^runtime/" "taichi_like/runtime/" installed ${header})
  file(WRITE ${PROJECT_BINARY_DIR}/package/${installed} "${text}")
  cmake_path(GET installed PARENT_PATH folder)
  install(FILES ${PROJECT_BINARY_DIR}/package/${installed}
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/taichi_like)
install(TARGETS taichi_like EXPORT taichi_like INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT taichi_like NAMESPACE taichi_like:: FILE taichi_likeConfig.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(taichi_likeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/taichi_likeConfigVersion.cmake
        DESTINATION ${package_folder})

install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
taichi_like_copy_licences(${PROJECT_BINARY_DIR}/package/licenses)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/licenses TYPE DOC)
