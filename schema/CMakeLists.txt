find_package(FlatBuffers REQUIRED GLOBAL)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(headers)
foreach(schema IN ITEMS octavo statistics tflite)
  set(header ${generated}/schema/${schema}_generated.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND flatbuffers::flatc --cpp --scoped-enums --no-warnings -o ${generated}/schema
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
target_include_directories(octavo_schema SYSTEM INTERFACE ${generated}
  $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
