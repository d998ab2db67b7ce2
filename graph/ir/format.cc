#include "graph/ir/format.h"

#include <algorithm>
#include <cmath>

#include "runtime/arithmetic.h"

namespace octavo {

Format Format::Covering(Range range, DataType type, bool symmetric) {
  constexpr float kLargest = 1e38F;
  range = ComposeClamps(Union(range, {}), {-kLargest, kLargest});
  // A tensor of zeros still needs a scale, and products of scales must stay normal floats.
  if (range.max - range.min < 1e-12F) range = {-1e-6F, 1e-6F};
  const CodeRange codes = RangeOf(type);
  if (type == DataType::kInt16 || (symmetric && type == DataType::kInt8)) {
    return {type, {{std::max(-range.min, range.max) / static_cast<float>(codes.max)}, {0}}};
  }
  const auto scale = static_cast<float>((double{range.max} - range.min) / (codes.max - codes.min));
  return {type, {{scale}, {QuantizeValue(-range.min, scale, {codes.min, codes})}}};
}

Format Format::Fixed(OutputRange range, DataType type) {
  const bool wide = type == DataType::kInt16;
  if (range == OutputRange::kLogProbability)
    return {type, {{wide ? 0x1p-11F : 0x1p-4F}, {wide ? 0 : 127}}};
  if (wide) return {type, {{0x1p-15F}, {0}}};
  return range == OutputRange::kUnit ? Format{type, {{0x1p-8F}, {-128}}}
                                     : Format{type, {{0x1p-7F}, {0}}};
}

Range Format::range() const {
  const auto real = [&](int32_t code) { return DequantizeValue(code, scale(), zero_point()); };
  return {real(RangeOf(type).min), real(RangeOf(type).max)};
}

}  // namespace octavo
