find_package(Threads REQUIRED)
# c_api.cc goes only into the shared library.
octavo_library(octavo_hosted COLD
  SOURCES backends.cc cores.cc features.cc heap.cc hosted_interpreter.cc
    mapped_file_$<IF:$<PLATFORM_ID:Windows>,windows,linux>.cc self_test.cc thread_pool.cc
    unnamed_file.cc
  PUBLIC octavo_cuda octavo_portable octavo_small octavo_tuned Threads::Threads
  PRIVATE octavo_schema)
if(NOT WIN32)  # Never linked: it gives the linter the flags for this file.
  add_library(octavo_hosted_unused OBJECT EXCLUDE_FROM_ALL mapped_file_windows.cc)
  target_link_libraries(octavo_hosted_unused PRIVATE octavo_options)
endif()
