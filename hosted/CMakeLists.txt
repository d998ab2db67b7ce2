find_package(Threads REQUIRED)
# c_api.cc goes only into the shared library.
octavo_library(octavo_hosted COLD
  SOURCES backends.cc cores.cc features.cc heap.cc hosted_interpreter.cc mapped_file.cc
    self_test.cc thread_pool.cc
  PUBLIC octavo_cuda octavo_portable octavo_small octavo_tuned Threads::Threads
  PRIVATE octavo_schema)
