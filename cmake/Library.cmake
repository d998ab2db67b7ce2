# octavo::octavo, the shared library that applications link. It exports the C interface alone.

add_library(octavo_api SHARED ${PROJECT_SOURCE_DIR}/hosted/c_api.cc)
add_library(octavo::octavo ALIAS octavo_api)
target_link_libraries(octavo_api PRIVATE octavo_hosted)
target_include_directories(octavo_api INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Nothing in the library refers to the kernels that generated headers name.
target_link_options(octavo_api PRIVATE
  LINKER:--undefined=octavo_small_conv,--undefined=octavo_plan_dense
  LINKER:--undefined=octavo_plan_format_1,--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/octavo.map)
if(MINGW)  # The map chooses among the symbols, and the DLL needs none of the compiler's.
  target_link_options(octavo_api PRIVATE -static LINKER:--export-all-symbols)
endif()
set_target_properties(octavo_api PROPERTIES
  OUTPUT_NAME octavo EXPORT_NAME octavo
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
