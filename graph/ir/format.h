// How the values of a float tensor are stored once it is quantized.

#pragma once

#include "graph/ir/graph.h"

namespace octavo {

struct Format {
  // The codes of `type` that span `range` and hold zero exactly. int16 is always symmetric.
  static Format Covering(Range range, DataType type, bool symmetric = false);
  // For an operator that prescribes its output's codes.
  static Format Fixed(OutputRange range, DataType type);
  static Format Dynamic() { return {DataType::kInt8, {{1}, {0}}, true}; }

  float scale() const { return quantization.scales[0]; }
  Range range() const;  // Of a static one.
  bool operator==(const Format&) const = default;

  DataType type = DataType::kInt8;
  Quantization quantization = {};
  bool dynamic = false;  // Its range is found at run time.
};

}  // namespace octavo
