#include "runtime/ops/softmax.h"

#include <algorithm>
#include <cmath>

#include "graph/lowering/families.h"
#include "support/error.h"

namespace octavo::lowering {
namespace {

constexpr double kExponentOne = 1 << (31 - ops::kExponentIntegerBits);

Attributes LowerWideSoftmax(double step) {
  const auto exponential = [](double x) { return std::exp(x); };
  const auto inverse = [](double x) { return 1 / (1 + x); };
  Bytes table = AsBytes<int16_t>(SampleCurve<double>(exponential, -10, 0, 32768));
  const Bytes second = AsBytes<int16_t>(SampleCurve<double>(inverse, 0, 1, 32768));
  table.insert(table.end(), second.begin(), second.end());
  return {{ops::kTable, table},
          {ops::kMultipliers, ToMultipliers(std::array{step / (10.0 / 65535)})}};
}

}  // namespace

Attributes LowerSoftmax(const NodeView& node) {
  const float beta = node.get(ops::kBeta);
  if (beta < 0)
    throw Error(ErrorKind::kUnsupported,
                "beta is {}, but an integer softmax needs it to be at least 0", beta);
  const float scale = ScaleOf(node.input(0));
  if (node.input(0).type == DataType::kInt16) {
    ExpectOutputCodes(node, 0x1p-15F, 0);
    return LowerWideSoftmax(scale * beta);
  }
  const DataType output = node.output(0).type;
  ExpectOutputCodes(node, std::ldexp(1.0F, -ElementBits(output)), RangeOf(output).min);
  const Multiplier step = ToMultiplier(double{beta} * scale * kExponentOne);
  Ints table(ops::kExponentialCount);
  for (int32_t distance = 0; distance < std::ssize(table); ++distance) {
    if (distance > ops::ExponentReach(step)) break;
    table[distance] = ExpOfNegative(Rescale(-distance, step), ops::kExponentIntegerBits);
  }
  return {{ops::kExponentials, table}};
}

Attributes LowerLogSoftmax(const NodeView& node) {
  const DataType type = node.output(0).type;
  if (type == DataType::kInt16) {
    ExpectOutputCodes(node, 0x1p-11F, 0);
  } else {
    ExpectOutputCodes(node, 0x1p-4F, RangeOf(type).max);
  }
  return {{ops::kMultipliers, ToMultipliers(std::array{ScaleOf(node.input(0)) * kExponentOne})}};
}

}  // namespace octavo::lowering
