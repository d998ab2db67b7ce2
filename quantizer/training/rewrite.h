// The training rewrite: a float graph that rounds what its products read.

#pragma once

#include <string_view>

#include "quantizer/calibration/calibrate.h"

namespace octavo::training {

// A node whose name starts with this computes a gradient, as in TensorFlow, and is left exact.
inline constexpr std::string_view kGradientPrefix = "gradients/";

// Puts a fake_quant node on both operands of each float convolution and matrix product, one for
// each tensor. Its sign and range follow from the tensor's producer, or else from `statistics`,
// which may be null. An Error names every tensor that neither gives a range for.
void InsertFakeQuants(Graph& graph, int bits, const Statistics* statistics = nullptr);

}  // namespace octavo::training
