// One of the matrix products of a recurrent node: several gates' matrices, packed as one.

#pragma once

#include "kernels/cpu/reference/recurrent_arithmetic.h"
#include "kernels/cpu/tuned/gemm_plan.h"

namespace octavo::tuned {

// Its results are floats for float data, and int16 at their final scale for int16 data. For int8
// data they are raw sums, which `rescaling` completes.
struct GateProduct {
  struct Part {
    TensorView matrix;
    TensorView bias;
    int32_t first_multiplier;
  };
  // For each result: its bias, fraction, left shift plus 1, right shift and half of that shift's
  // divisor, as five lists `stride` apart.
  struct Rescaling {
    const int32_t* lists = nullptr;
    size_t stride = 0;
  };

  // Multiplies `rows` rows of data by the parts. Empty if the microkernels cannot.
  static std::optional<GateProduct> Make(PrepareContext& context, const Microkernels& kernels,
                                         std::span<const Part> parts, DataType data,
                                         int32_t zero_point, int32_t rows);

  void Run(const Frame& frame, const void* data, void* results, std::byte* scratch) const {
    plan.Run(frame, {static_cast<const std::byte*>(data), zero_point, packed,
                     static_cast<std::byte*>(results), scratch});
  }

  GemmPlan plan;
  const std::byte* packed;
  int32_t zero_point;
  Rescaling rescaling;
};

}  // namespace octavo::tuned
