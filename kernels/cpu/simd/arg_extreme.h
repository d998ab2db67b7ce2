// The index of the largest or smallest code in each row.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

// Each element becomes one key, of its code above its reversed index, so that the largest key is
// the first extreme.
template <typename V, typename Code>
struct ArgExtremeCall {
  static constexpr int kIndexBits = 15;
  static constexpr int32_t kLastIndex = (1 << kIndexBits) - 1;

  Operand input;
  Operand output;
  ops::AxisSplit shape;
  int32_t invert;  // All ones for the smallest, which reverses the order of the codes.
  bool long_indices;

  void Run(const Frame& frame) const {
    using I32 = typename V::I32;
    const int32_t extent = shape.extent;
    I32 reversed{};
    for (int lane = 0; lane < V::kLanes; ++lane) reversed[lane] = kLastIndex - lane;
    const Code* row = frame.Read<Code>(input);
    for (int32_t outer = 0; outer < shape.outer; ++outer, row += extent) {
      const auto keys = [&](int32_t at) {
        return (LoadCodes<V>(row + at) ^ invert) << kIndexBits | (reversed - at);
      };
      I32 best = keys(extent - V::kLanes);
      for (int32_t at = 0; at + V::kLanes < extent; at += V::kLanes) {
        const I32 next = keys(at);
        best = best < next ? next : best;
      }
      const int32_t index = kLastIndex - (V::Largest(best) & kLastIndex);
      if (long_indices) {
        frame.Write<int64_t>(output)[outer] = index;
      } else {
        frame.Write<int32_t>(output)[outer] = index;
      }
    }
  }
};

template <typename V>
bool PrepareArgExtreme(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const ops::AxisSplit shape(input.shape, node.get(ops::kAxis));
  if (!input.is_quantized() || shape.inner != 1 || shape.extent < V::kLanes ||
      shape.extent > ArgExtremeCall<V, int8_t>::kLastIndex)
    return false;
  return VisitCodeType(input.type, [&]<typename Code>(Code) {
    return context.Bind(ArgExtremeCall<V, Code>{input, node.output(0), shape,
                                                &node.op() == &ops::kArgMax ? 0 : -1,
                                                node.output(0).type == DataType::kInt64});
  });
}

}  // namespace octavo::simd
