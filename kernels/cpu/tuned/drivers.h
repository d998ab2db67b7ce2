// Kernels for the operators that multiply matrices, on any instruction set's microkernels.

#pragma once

#include "kernels/cpu/tuned/microkernels.h"
#include "runtime/backend.h"

namespace octavo::tuned {

// Takes a run of convolutions whose batch overflows the cache, and does it an image at a time.
bool PrepareImageRun(PrepareContext& context, const Microkernels& kernels);
bool PrepareWeightedSum(PrepareContext& context, const Microkernels& kernels);
bool PrepareTransposeConv(PrepareContext& context, const Microkernels& kernels);
bool PrepareMatMul(PrepareContext& context, const Microkernels& kernels);

}  // namespace octavo::tuned
