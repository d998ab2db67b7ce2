octavo_library(octavo_reference EMBEDDED
  SOURCES
    binary.cc
    conversion.cc
    pool.cc
    reference.cc
    reshape.cc
    softmax.cc
    weighted_sum.cc
  PUBLIC octavo_runtime)
