// How the values of a float tensor are stored once it is quantized.

#pragma once

#include "graph/ir/graph.h"

namespace octavo {

struct Format {
  static Format Of(const Tensor& tensor) { return {tensor.type, tensor.quantization}; }
  // The codes of `type` that span `range` and hold zero exactly. int16 is always symmetric.
  static Format Covering(Range range, DataType type, bool symmetric = false);
  // For an operator that prescribes its output's codes.
  static Format Fixed(OutputRange range, DataType type);
  // With a scale for each index of the first `axes` axes, found at run time.
  static Format PerRow(int32_t axes = 0) {
    return {DataType::kInt8, {{}, {}, axes, Granularity::kRow}};
  }

  bool per_row() const { return quantization.granularity == Granularity::kRow; }
  float scale() const { return quantization.scales[0]; }
  int32_t zero_point() const {
    return quantization.zero_points.empty() ? 0 : quantization.zero_points[0];
  }
  Range range() const;  // Of a static one.
  bool operator==(const Format&) const = default;

  DataType type = DataType::kInt8;
  Quantization quantization = {};
};

}  // namespace octavo
