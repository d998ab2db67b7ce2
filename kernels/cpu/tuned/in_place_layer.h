// Runs a layer by the product of in_place.h, together with its row group.

#pragma once

#include "kernels/cpu/tuned/microkernels.h"
#include "runtime/backend.h"

namespace octavo::tuned {

// For a layer with row scales and a constant bias or none. It takes those with two-level scales,
// and those of a decoder.
bool BindInPlace(PrepareContext& context, const Microkernels& kernels);

}  // namespace octavo::tuned
