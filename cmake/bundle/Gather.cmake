# Run by the target octavo_bundle.

file(REMOVE_RECURSE ${bundle})
foreach(source IN LISTS sources)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${root} OUTPUT_VARIABLE relative)
  cmake_path(GET relative PARENT_PATH folder)
  file(COPY ${source} DESTINATION ${bundle}/src/${folder})
endforeach()
file(COPY ${root}/runtime/include/octavo/octavo.h DESTINATION ${bundle}/include/octavo)
file(COPY ${generated}/schema/octavo_generated.h ${generated}/schema/open_shapes_generated.h
     DESTINATION ${bundle}/src/schema)
file(COPY ${root}/LICENSE DESTINATION ${bundle})
file(COPY ${root}/examples/firmware/ DESTINATION ${bundle}/example PATTERN build EXCLUDE)
foreach(name IN ITEMS CMakeLists.txt README.md)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}.in ${bundle}/${name} @ONLY)
endforeach()

# The version is a macro of the build, which another build system would not define.
file(READ ${bundle}/src/runtime/c_api.cc text)
string(REPLACE "OCTAVO_VERSION" "\"${version}\"" text "${text}")
file(WRITE ${bundle}/src/runtime/c_api.cc "${text}")

# Only the headers of FlatBuffers that the generated code reaches.
set(pending flatbuffers/flatbuffers.h)
while(pending)
  list(POP_FRONT pending header)
  if(NOT EXISTS ${bundle}/src/${header})
    file(COPY ${flatbuffers}/${header} DESTINATION ${bundle}/src/flatbuffers FOLLOW_SYMLINK_CHAIN)
    file(STRINGS ${flatbuffers}/${header} lines REGEX "include \"flatbuffers/")
    list(TRANSFORM lines REPLACE ".*\"(flatbuffers/.*)\".*" "\\1")
    list(APPEND pending ${lines})
  endif()
endwhile()
