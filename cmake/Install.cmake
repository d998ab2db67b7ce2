# What `cmake --install` and CPack deliver. The Python wheel takes only the component "python".

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/octavo)
install(TARGETS octavo_api EXPORT octavo)
install(DIRECTORY runtime/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT octavo NAMESPACE octavo:: FILE octavo-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(octavo-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/octavo-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the file itself, since --prefix is only known when installing.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
           BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE include_folder)
configure_file(cmake/octavo.pc.in octavo.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/octavo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(DIRECTORY ${PROJECT_BINARY_DIR}/octavo-runtime DESTINATION ${CMAKE_INSTALL_DATADIR}/octavo)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/octavo RENAME copyright)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/octavo)
if(OCTAVO_TOOLS)
  install(TARGETS octavo octavo-bench)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME octavo)
set(CPACK_PACKAGE_CONTACT "The Octavo authors")
set(CPACK_PACKAGE_DESCRIPTION
    "The octavo and octavo-bench programs, the C and C++ library, and the runtime for firmware.")
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};${PROJECT_NAME};Unspecified;/")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # Also makes the package run ldconfig.
include(CPack)
