// One of the matrix products of a recurrent node: several gates' matrices, packed as one.

#pragma once

#include <variant>

#include "kernels/cpu/reference/recurrent_arithmetic.h"
#include "kernels/cpu/tuned/row_plan.h"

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

  // Multiplies `rows` rows of data by the parts; `open` if that number may change. Empty if the
  // microkernels cannot.
  static std::optional<GateProduct> Make(PrepareContext& context, const Microkernels& kernels,
                                         std::span<const Part> parts, DataType data,
                                         int32_t zero_point, int32_t rows, bool open);

  size_t scratch_bytes() const;
  // `turn` counts the node's runs of this product. It changes only the speed.
  void Run(const Frame& frame, const void* data, void* results, std::byte* scratch,
           int32_t turn = 0) const;

  using Plan = std::variant<GemmPlan, RowPlan>;
  Plan plan;
  const std::byte* packed;
  int32_t zero_point;
  Rescaling rescaling;
};

}  // namespace octavo::tuned
