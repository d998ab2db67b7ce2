// Floats and plain integers, norms and attention.

#pragma once

#include "kernels/cuda/commands/attention.h"
#include "kernels/cuda/commands/norms.h"
#include "kernels/cuda/commands/plain.h"

namespace octavo::cuda {

using FloatCommands =
    std::variant<Transfer, FindOffsets, MergeMasks, RoundAttention, IntegerAttention,
                 FloatAttention, RowPass, MeasureNorms, FloatRows, NormalizeCodes, PlainBinary,
                 Comparison, Selection, Cast, FloatUnary, Embedding, Arange, PlainReduce,
                 CumulativeSum, FloatLayer>;

}  // namespace octavo::cuda
