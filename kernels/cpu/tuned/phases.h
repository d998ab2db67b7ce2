// A strided transposed convolution as one plain convolution for each phase of its output.
//
// The outputs whose position has one remainder by the stride all use the same few taps. Spreading
// the input out instead would multiply the others by zeros, three in four at a stride of 2.

#pragma once

#include "kernels/cpu/tuned/layer.h"

namespace octavo::tuned {

// `layer` has the shape that ReadTransposeConv gives. Phases go row by row.
int CountPhases(const Layer& layer);  // 0 if it cannot be split.
Layer PhaseOf(const Layer& layer, int phase);

}  // namespace octavo::tuned
