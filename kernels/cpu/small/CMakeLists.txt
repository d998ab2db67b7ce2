octavo_library(octavo_small EMBEDDED COLD
  SOURCES
    convolution.cc
    depthwise.cc
    linkable.cc
    small.cc
    sums.cc
  PUBLIC octavo_reference)
