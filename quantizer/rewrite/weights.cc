#include "quantizer/rewrite/weights.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/values.h"
#include "quantizer/rewrite/blocks.h"
#include "runtime/ops/weighted_sum.h"
#include "support/error.h"

namespace octavo {
namespace {

// The bias gets 30 bits, which leaves the products room in 32.
float FinestScale(float bias, const LayerScales& layer) {
  if (layer.input == 0) return 1e-30F;
  const double for_multiplier =
      std::ldexp(double{layer.output} / layer.input, layer.wide ? -28 : -24);
  const double for_bias = std::ldexp(std::abs(double{bias}) / layer.input, -30);
  return static_cast<float>(std::clamp(std::max(for_multiplier, for_bias), 1e-30, 1e30));
}

// With few levels it pays to clip the largest weights.
float LeastSquaresScale(std::span<const float> values, float peak, CodeRange codes) {
  float best = peak / static_cast<float>(codes.max);
  if (codes.max > 7 || peak == 0) return best;
  double least = INFINITY;
  for (int percent = 100; percent >= 40; percent -= 3) {
    const float scale = peak / static_cast<float>(codes.max) * static_cast<float>(percent) / 100;
    double error = 0;
    for (const float value : values) {
      const float off = value - scale * static_cast<float>(QuantizeValue(value, scale, {0, codes}));
      error += double{off} * off;
    }
    if (error >= least) continue;
    least = error;
    best = scale;
  }
  return best;
}

// Stores the nearest codes, where each run of `length` values has its own step.
template <typename StepOf>
void Encode(Tensor& tensor, std::span<const float> real, size_t length,
            const NodeSettings& settings, const StepOf& step_of) {
  const OutputCodes codes{0, WeightCodes(settings)};
  tensor.type = settings.weight_bits == 4 ? DataType::kInt4 : DataType::kInt8;
  std::vector<int8_t> stored(real.size());
  for (size_t run = 0, i = 0; i < real.size(); ++run) {
    const float step = step_of(run);
    for (const size_t end = i + length; i < end; ++i)
      stored[i] = static_cast<int8_t>(QuantizeValue(real[i], step, codes));
  }
  tensor.data = tensor.type == DataType::kInt4 ? PackInt4(stored) : MakeData(stored);
}

}  // namespace

CodeRange WeightCodes(const NodeSettings& settings) {
  return settings.weight_bits == 4 ? CodeRange{-8, 7} : CodeRange{-127, 127};
}

Floats ChooseWeightScales(const LayerWeights& weights, const NodeSettings& settings,
                          const LayerScales& layer) {
  const int32_t groups = settings.per_channel ? weights.outputs() : 1;
  const int32_t channels = weights.outputs() / groups;
  Floats scales;
  for (int32_t group = 0; group < groups; ++group) {
    Floats values;
    float peak = 0;
    float finest = 0;
    for (int32_t c = group * channels; c < (group + 1) * channels; ++c) {
      if (!std::isfinite(weights.bias[c]))
        throw Error("the bias of channel {} is {}", c, weights.bias[c]);
      finest = std::max(finest, FinestScale(weights.bias[c], layer));
      for (int32_t k = 0; k < weights.depth(); ++k) {
        const float value = values.emplace_back(weights(c, k));
        if (!std::isfinite(value)) throw Error("a weight of channel {} is {}", c, value);
        peak = std::max(peak, std::abs(value));
      }
    }
    scales.push_back(std::max(finest, LeastSquaresScale(values, peak, WeightCodes(settings))));
  }
  return scales;
}

Tensor QuantizeFilter(Tensor filter, const Operator& op, const Floats& real, const Floats& scales,
                      const NodeSettings& settings) {
  filter.quantization = {scales, {0}, scales.size() > 1 ? op.rule.weight_axis : 0};
  Encode(filter, real, ops::AxisSplit(filter.shape, op.rule.weight_axis).inner, settings,
         [&](size_t run) { return scales[run % scales.size()]; });
  return filter;
}

Tensor QuantizeFilter(Tensor matrix, std::span<const float> real, Quantization quantization,
                      const NodeSettings& settings) {
  matrix.quantization = std::move(quantization);
  const Quantization& own = matrix.quantization;
  const size_t length = own.block > 0 ? own.block : matrix.shape[1];
  const size_t runs = matrix.shape[1] / length;
  Encode(matrix, real, length, settings, [&](size_t run) {
    return own.scales[run / runs % own.scales.size()] *
           static_cast<float>(own.block > 0 ? own.factors[run] : 1);
  });
  return matrix;
}

Tensor QuantizeTable(const Tensor& table, const NodeSettings& settings) {
  if (const int32_t block = BlockOf(settings, table.shape[1]); block > 0) {
    const std::span<const float> values = table.values<float>();
    return QuantizeFilter(table, values,
                          ChooseBlockScales(values, table.shape[1], block, WeightCodes(settings)),
                          settings);
  }
  const Floats real(table.values<float>().begin(), table.values<float>().end());
  Floats scales;
  for (auto row = real.begin(); row != real.end(); row += table.shape[1]) {
    const auto [low, high] = std::minmax_element(row, row + table.shape[1]);
    scales.push_back(std::max(std::max(-*low, *high) / 127, 1e-30F));
  }
  return QuantizeFilter(table, ops::kFullyConnected, real, scales, {});
}

bool CanKeepCodes(const Tensor& filter, const LayerWeights& weights, const NodeSettings& settings,
                  const LayerScales& layer) {
  const Floats& scales = filter.quantization.scales;
  if (scales.empty() || filter.type == DataType::kUInt8 ||
      ElementBits(filter.type) > settings.weight_bits)
    return false;
  for (int32_t c = 0; c < weights.outputs(); ++c) {
    if (scales[c % scales.size()] < FinestScale(weights.bias[c], layer)) return false;
  }
  return true;
}

}  // namespace octavo
