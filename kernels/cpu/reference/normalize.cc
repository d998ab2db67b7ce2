#include "runtime/ops/normalize.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/reference/map.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/float32_steps.h"

namespace octavo::reference {
namespace {

struct QuantizedL2 {
  int32_t zero_point;
  OutputCodes codes;

  template <typename Code>
  void operator()(Span<const Code> row, Code* result) const {
    int64_t sum = 0;
    for (const int64_t code : row) sum += (code - zero_point) * (code - zero_point);
    Multiplier inverse = InverseSquareRoot(sum);
    // The output's scale goes into the operand for uint8, and into the multiplier otherwise.
    const int32_t gain = std::is_unsigned_v<Code> ? 128 : 1;
    if (gain == 1) inverse.shift += 8 * static_cast<int>(sizeof(Code)) - 1;
    for (const Code code : row) {
      *result++ = static_cast<Code>(codes.ToCode(Rescale((code - zero_point) * gain, inverse)));
    }
  }
};

struct FloatLayerNorm {
  Operand gains;
  Operand offsets;
  float epsilon;
  bool rms;

  void operator()(const Frame& frame, Span<const float> row, float* result) const {
    const auto length = static_cast<double>(row.size());
    double mean = 0;
    double variance = 0;
    for (const float value : row) mean += value;
    mean = rms ? 0 : mean / length;
    for (const float value : row) variance += (value - mean) * (value - mean);
    const double inverse = 1 / std::sqrt(variance / length + epsilon);
    const float* gain = frame.Read<float>(gains);
    const float* offset = frame.Read<float>(offsets);
    for (size_t i = 0; i < row.size(); ++i) {
      result[i] = static_cast<float>((row[i] - mean) * inverse) * gain[i] + offset[i];
    }
  }
};

struct LayerNormInFloat32Steps : FloatLayerNorm {
  void operator()(const Frame& frame, Span<const float> row, float* result) const {
    const auto count = static_cast<int32_t>(row.size());
    const float share = 1 / static_cast<float>(count);
    const float mean =
        rms ? 0
            : share * float32_steps::Sum(count, [&](float sum, int32_t i) { return sum + row[i]; });
    const float variance = share * float32_steps::Sum(count, [&](float sum, int32_t i) {
                             return std::fma(row[i] - mean, row[i] - mean, sum);
                           });
    const float inverse = 1 / std::sqrt(variance + epsilon);
    for (int32_t i = 0; i < count; ++i) {
      result[i] = std::fma((row[i] - mean) * inverse, frame.Read<float>(gains)[i],
                           frame.Read<float>(offsets)[i]);
    }
  }
};

struct QuantizedLayerNorm {
  ops::Multipliers gains;
  const int32_t* offsets;
  int64_t variance_floor;
  OutputCodes codes;
  bool rms;
  int32_t centre;

  template <typename Code>
  void operator()(Span<const Code> row, Code* result) const {
    int64_t sum = 0;
    int64_t squares = 0;
    for (const int64_t code : row) {
      sum += rms ? 0 : code;
      squares += (code - centre) * (code - centre);
    }
    const ops::Standardizer standardize(static_cast<ptrdiff_t>(row.size()), sum, squares,
                                        variance_floor);
    for (size_t i = 0; i < row.size(); ++i) {
      const int64_t fine = int64_t{Rescale(standardize(row[i] - centre), gains[i])} + offsets[i];
      result[i] =
          static_cast<Code>(codes.ToCode(RoundingShiftRight(fine, ops::Standardizer::kOffsetBits)));
    }
  }
};

}  // namespace

bool PrepareL2Normalize(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  if (Is<DataType::kFloat32>(input.type)) {
    return BindRows<float, float>(context, [](Span<const float> row, float* result) {
      float sum = 0;
      for (const float value : row) sum += value * value;
      const float norm = std::max(std::sqrt(sum), 1e-6F);
      for (const float value : row) *result++ = value / norm;
    });
  }
  const QuantizedL2 function{input.zero_point(), ops::ReadOutputCodes(context.node())};
  return VisitCodeType(input.type, [&](auto code_tag) {
    using Code = decltype(code_tag);
    return BindRows<Code, Code>(context, function);
  });
}

bool PrepareLayerNorm(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  if (Is<DataType::kFloat32>(type)) {
    const FloatLayerNorm norm{node.input(ops::kNormGain), node.input(ops::kNormOffset),
                              node.get(ops::kEpsilon), node.get(ops::kRms)};
    return node.get(kFloat32Steps) ? BindRows<float, float>(context, LayerNormInFloat32Steps{norm})
                                   : BindRows<float, float>(context, norm);
  }
  const auto floor = node.get(ops::kVarianceFloor);
  const QuantizedLayerNorm function{
      ops::Multipliers(node),        node.get(ops::kOffsets).data(),
      int64_t{floor[0]} << floor[1], ops::ReadOutputCodes(node),
      node.get(ops::kRms),           node.get(ops::kRms) ? node.input(0).zero_point() : 0};
  return VisitCodeType(type, [&](auto code_tag) {
    using Code = decltype(code_tag);
    return BindRows<Code, Code>(context, function);
  });
}

}  // namespace octavo::reference
