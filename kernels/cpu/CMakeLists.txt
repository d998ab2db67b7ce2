add_subdirectory(reference)

find_package(Threads REQUIRED)
octavo_library(octavo_cpu COLD
  SOURCES
    backends.cc
    hosted_interpreter.cc
    thread_pool.cc
  PUBLIC octavo_reference Threads::Threads)
