octavo_library(octavo_reference EMBEDDED
  SOURCES
    binary.cc
    conversion.cc
    detection.cc
    dynamic.cc
    fake_quant.cc
    indexing.cc
    matmul.cc
    normalize.cc
    pool.cc
    rearrange.cc
    recurrent.cc
    reduce.cc
    reference.cc
    reshape.cc
    resize.cc
    softmax.cc
    sum_arithmetic.cc
    transpose_conv.cc
    unary.cc
    weighted_sum.cc
  PUBLIC octavo_runtime)
