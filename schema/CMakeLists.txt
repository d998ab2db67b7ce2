# The runtime needs only the generator and the headers, and those of this machine serve a
# cross-compiler too. They are linked into a folder of their own, away from this machine's others.
find_program(OCTAVO_FLATC flatc NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_path(OCTAVO_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h NO_CMAKE_FIND_ROOT_PATH REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
if(CMAKE_CROSSCOMPILING OR NOT OCTAVO_FLATBUFFERS_INCLUDE IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  file(MAKE_DIRECTORY ${generated})
  file(CREATE_LINK ${OCTAVO_FLATBUFFERS_INCLUDE}/flatbuffers ${generated}/flatbuffers SYMBOLIC)
endif()
set(headers)
foreach(schema IN ITEMS checkpoint octavo open_shapes statistics tflite tflite_metadata)
  set(header ${generated}/schema/${schema}_generated.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${OCTAVO_FLATC} --cpp --scoped-enums --no-warnings -o ${generated}/schema
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.fbs
    DEPENDS ${schema}.fbs
    COMMENT "Generating the code for ${schema}.fbs"
    VERBATIM)
  list(APPEND headers ${header})
endforeach()
add_custom_target(octavo_generated DEPENDS ${headers})

# Generated code demands the exact FlatBuffers version, so only private sources include it.
add_library(octavo_schema INTERFACE)
add_dependencies(octavo_schema octavo_generated)
target_include_directories(octavo_schema SYSTEM INTERFACE ${generated})
# Parsing numbers in the C locale is all that would need libflatbuffers.a, and nothing here does.
target_compile_definitions(octavo_schema INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
