// Floats and plain integers, norms and attention.

#pragma once

#include "kernels/cuda/commands/floats.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {}  // namespace octavo::cuda
