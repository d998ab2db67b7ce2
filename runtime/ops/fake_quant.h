// Fake quantization: floats rounded to the levels of a range, as a quantized model would hold them.

#pragma once

#include <cstdint>

#include "runtime/ops/common.h"

namespace octavo::ops {

// The range is attribute "range"; or inputs 1 and 2, each a scalar or a vector along "axis"; or,
// with neither, measured from the input: 0 to its maximum, or with "narrow" +- its magnitude.
extern const Family kFakeQuantFamily;
inline constexpr int kRangeMin = 1, kRangeMax = 2;
inline constexpr Operator kFakeQuant{"fake_quant", &kFakeQuantFamily, {}};

inline constexpr ListAttribute<float> kRange{"range", AttributeRole::kOptional, 2};
inline constexpr Attribute<int32_t> kBits{"bits", AttributeRole::kRequired};
// True leaves out the lowest level.
inline constexpr Attribute<bool> kNarrow{"narrow", AttributeRole::kOptional};

// A range moved so that zero is one of its levels.
struct NudgedRange {
  static OCTAVO_SCALAR bool Accepts(float low, float high) {
    return low <= 0 && high >= 0 && high - low >= 1e-30F && high - low <= 3e38F;
  }

  // `steps` is the number of levels less one.
  OCTAVO_SCALAR NudgedRange(float low, float high, int32_t steps)
      : scale((high - low) / static_cast<float>(steps)),
        zero_level(QuantizeValue(-low, scale, {0, {0, steps}})),
        min(static_cast<float>(-zero_level) * scale),
        max(static_cast<float>(steps - zero_level) * scale) {}

  // Halves go up. NaN passes through.
  OCTAVO_SCALAR float operator()(float value) const {
    const float level = (Clamp(value, min, max) - min) * (1 / scale) + 0.5F;
    if (!(level >= 0)) return value;
    return static_cast<float>(static_cast<int32_t>(level) - zero_level) * scale;
  }

  float scale;
  int32_t zero_level;  // Counted from the lowest.
  float min;
  float max;
};

// The number of levels less one, for a node that passed CheckNode.
int32_t ReadFakeQuantSteps(const NodeView& node);
// The input around the axis of its ranges, whose extent is 1 if there is one range.
AxisSplit ReadFakeQuantChannels(const NodeView& node);

}  // namespace octavo::ops
