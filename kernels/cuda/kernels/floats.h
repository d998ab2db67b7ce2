// Floats and plain integers, norms and attention.

#pragma once

#include "kernels/cuda/kernels/attention.h"
#include "kernels/cuda/kernels/attention_rounding.h"
#include "kernels/cuda/kernels/float_attention.h"
#include "kernels/cuda/kernels/norms.h"
#include "kernels/cuda/kernels/plain.h"
#include "kernels/cuda/kernels/row_pass.h"
