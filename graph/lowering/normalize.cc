#include "runtime/ops/normalize.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "graph/lowering/families.h"
#include "support/error.h"

namespace octavo::lowering {

Attributes LowerL2Normalize(const NodeView& node) {
  const DataType type = node.output(0).type;
  ExpectOutputCodes(node, std::ldexp(2.0F, -ElementBits(type)), type == DataType::kUInt8 ? 128 : 0);
  return {};
}

Attributes LowerLayerNorm(const NodeView& node) {
  const TensorView gains = node.input(ops::kNormGain);
  const TensorView offsets = node.input(ops::kNormOffset);
  if (!gains.is_constant() || !offsets.is_constant()) {
    throw Error(ErrorKind::kUnsupported,
                "on quantized data, its gain and offset must be constants");
  }
  const float fine_step = std::ldexp(ScaleOf(node.output(0)), -ops::Standardizer::kOffsetBits);
  std::vector<double> factors;
  Ints fine_offsets;
  for (int32_t i = 0; i < gains.elements(); ++i) {
    factors.push_back(std::ldexp(double{gains.values<float>()[i]} / fine_step,
                                 -ops::Standardizer::kFractionBits));
    fine_offsets.push_back(
        QuantizeValue(offsets.values<float>()[i], fine_step, {0, RangeOf(DataType::kInt32)}));
  }
  const double ratio = gains.elements() / double{ScaleOf(node.input(0))};
  double floor = std::clamp(node.get(ops::kEpsilon) * ratio * ratio, 0.0, 0x1p59);
  int32_t shift = 0;
  for (; floor > 0x1p30; floor /= 2) ++shift;
  return {{ops::kMultipliers, ToMultipliers(factors)},
          {ops::kOffsets, fine_offsets},
          {ops::kVarianceFloor, Ints{static_cast<int32_t>(std::lround(floor)), shift}}};
}

}  // namespace octavo::lowering
