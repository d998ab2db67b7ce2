// The kernels on quantized tensors, other than weighted sums.

#pragma once

#include "kernels/cuda/kernels/elementwise.h"
#include "kernels/cuda/kernels/images.h"
#include "kernels/cuda/kernels/movement.h"
#include "kernels/cuda/kernels/recurrent.h"
#include "kernels/cuda/kernels/rows.h"

namespace octavo::cuda {}  // namespace octavo::cuda
