#include "runtime/ops/normalize.h"

#include "kernels/cpu/reference/map.h"
#include "kernels/cpu/reference/reference.h"
#include "runtime/float32_steps.h"

namespace octavo::reference {
namespace {

struct QuantizedL2 {
  DataType type;
  int32_t zero_point;
  OutputCodes codes;

  template <typename Code>
  void operator()(Span<const Code> row, Code* result) const {
    int64_t sum = 0;
    for (const int64_t code : row) sum += (code - zero_point) * (code - zero_point);
    const ops::L2Normalizer normalize(sum, type);
    for (const Code code : row)
      *result++ = static_cast<Code>(codes.ToCode(normalize(code - zero_point)));
  }
};

struct FloatLayerNorm {
  Operand gains;
  Operand offsets;
  float epsilon;
  bool rms;

  template <typename Norm>
  void Apply(const Norm& norm, const Frame& frame, Span<const float> row, float* result) const {
    const float* gain = frame.Read<float>(gains);
    const float* offset = frame.Read<float>(offsets);
    for (size_t i = 0; i < row.size(); ++i) result[i] = norm(row[i], gain[i], offset[i]);
  }

  void operator()(const Frame& frame, Span<const float> row, float* result) const {
    Apply(ops::DoubleLayerNorm(row, epsilon, rms), frame, row, result);
  }
};

struct LayerNormInFloat32Steps : FloatLayerNorm {
  void operator()(const Frame& frame, Span<const float> row, float* result) const {
    const auto sum_of = [](int32_t count, const auto& add) {
      return float32_steps::Sum(count, add);
    };
    const auto length = static_cast<int32_t>(row.size());
    Apply(ops::Float32LayerNorm::Of(row.data(), length, epsilon, rms, sum_of), frame, row, result);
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
      result[i] =
          static_cast<Code>(standardize.Normalize(row[i] - centre, gains[i], offsets[i], codes));
    }
  }
};

}  // namespace

bool PrepareL2Normalize(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  if (Is<DataType::kFloat32>(input.type)) {
    return BindRows<float, float>(context, [](Span<const float> row, float* result) {
      const float norm = ops::L2Norm(row);
      for (const float value : row) *result++ = value / norm;
    });
  }
  const QuantizedL2 function{input.type, input.zero_point(), ops::ReadOutputCodes(context.node())};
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
