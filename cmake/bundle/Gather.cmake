# Run by the target octavo_bundle.

file(REMOVE_RECURSE ${bundle})
file(MAKE_DIRECTORY ${bundle}/src)
foreach(source IN LISTS sources)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${root} OUTPUT_VARIABLE relative)
  if(relative MATCHES "(.*)\\.cc$")
    # Some builds put all objects in one folder or archive, and some know only the suffix .cpp.
    string(REPLACE "/" "_" name "octavo/${CMAKE_MATCH_1}.cpp")
    if(EXISTS ${bundle}/src/${name})
      message(FATAL_ERROR "${relative} and another source would both be named ${name}")
    endif()
    # Unlike COPY_FILE, this keeps the file's time, so that what is unchanged is not rebuilt.
    file(COPY ${source} DESTINATION ${bundle})
    cmake_path(GET source FILENAME old_name)
    file(RENAME ${bundle}/${old_name} ${bundle}/src/${name})
  else()
    cmake_path(GET relative PARENT_PATH folder)
    file(COPY ${source} DESTINATION ${bundle}/src/${folder})
  endif()
endforeach()
# Arduino puts only src/ on the include path, and finds a library by a header at the top of it.
file(GLOB public_headers ${root}/runtime/include/octavo/*.h)
foreach(folder IN ITEMS include src)
  file(COPY ${public_headers} DESTINATION ${bundle}/${folder}/octavo)
endforeach()
file(COPY ${CMAKE_CURRENT_LIST_DIR}/Octavo.h DESTINATION ${bundle}/src)
file(COPY ${root}/examples/arduino/ DESTINATION ${bundle}/examples)
file(COPY ${generated}/schema/octavo_generated.h ${generated}/schema/open_shapes_generated.h
     DESTINATION ${bundle}/src/schema)
file(COPY ${root}/LICENSE DESTINATION ${bundle})
file(COPY ${root}/examples/firmware/ DESTINATION ${bundle}/example PATTERN build EXCLUDE)
foreach(name IN ITEMS CMakeLists.txt README.md library.json library.properties)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}.in ${bundle}/${name} @ONLY)
endforeach()

# The version is a macro of the build, which another build system would not define.
file(READ ${bundle}/src/octavo_runtime_c_api.cpp text)
string(REPLACE "OCTAVO_VERSION" "\"${version}\"" text "${text}")
file(WRITE ${bundle}/src/octavo_runtime_c_api.cpp "${text}")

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
