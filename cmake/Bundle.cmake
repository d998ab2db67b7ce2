# The runtime as plain sources for firmware projects, which then need neither flatc nor FlatBuffers.
# It is gathered into octavo-runtime/ in the build folder, and packed beside that.

set(bundle ${PROJECT_BINARY_DIR}/octavo-runtime)
set(bundle_archive octavo-runtime-${PROJECT_VERSION}.tar.gz)
file(GLOB_RECURSE bundled_sources CONFIGURE_DEPENDS
  runtime/*.cc runtime/*.h runtime/*.inc kernels/cpu/reference/*.cc kernels/cpu/reference/*.h
  kernels/cpu/small/*.cc kernels/cpu/small/*.h)
file(GLOB_RECURSE bundled_others CONFIGURE_DEPENDS
  cmake/bundle/* examples/arduino/* examples/firmware/*)
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/${bundle_archive}
  COMMAND ${CMAKE_COMMAND} "-Dsources=${bundled_sources}" -Droot=${PROJECT_SOURCE_DIR}
          -Dgenerated=${PROJECT_BINARY_DIR}/generated -Dflatbuffers=${OCTAVO_FLATBUFFERS_INCLUDE}
          -Dversion=${PROJECT_VERSION} -Dbundle=${bundle} -P ${CMAKE_CURRENT_LIST_DIR}/bundle/Gather.cmake
  COMMAND ${CMAKE_COMMAND} -E tar czf ${bundle_archive} octavo-runtime
  DEPENDS ${bundled_sources} ${bundled_others} ${PROJECT_SOURCE_DIR}/schema/octavo.fbs
          ${PROJECT_SOURCE_DIR}/schema/open_shapes.fbs
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  COMMENT "Gathering ${bundle_archive}"
  VERBATIM)
add_custom_target(octavo_bundle ALL DEPENDS ${PROJECT_BINARY_DIR}/${bundle_archive})
add_dependencies(octavo_bundle octavo_generated)
