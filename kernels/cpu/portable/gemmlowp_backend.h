// The back end for any processor that has no kernels of ours: convolutions and fully connected
// nodes as one matrix product each, by gemmlowp for integers and by Eigen for floats. Both
// libraries allocate, so it is for hosted programs only.

#pragma once

#include "runtime/backend.h"

namespace octavo::portable {

extern const Backend kGemmlowp;

}  // namespace octavo::portable
