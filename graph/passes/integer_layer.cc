#include "graph/passes/integer_layer.h"

#include <algorithm>
#include <cmath>

#include "graph/edit/layer.h"
#include "graph/lowering/lower.h"

namespace octavo::passes {
namespace {

// At any extents.
bool MayPad(const Graph& graph, const Node& node, const ops::Convolution& shape) {
  if (GraphNode(graph, node).get(ops::kSamePadding)) return shape.taps() > 1;
  return std::ranges::any_of(node.attributes.dims(ops::kPadding),
                             [](const Dim& amount) { return amount != 0; });
}

// A weight scale and the multiplier that lowering derives from it, which any kernel can take. The
// factor is small enough for a bias to hit each code well clear of a tie, and exact in 15 bits.
std::optional<IntegerLayer::Epilogue> OrdinaryEpilogue(const Graph& graph, const Node& node) {
  constexpr float kFactor = 3.0F / 16;
  const float scale = kFactor * graph[node.outputs[0]].quantization.scales[0] /
                      graph[node.inputs[ops::kData]].quantization.scales[0];
  if (!std::isnormal(scale)) return {};
  Graph probe = IsolateNode(graph, node);
  Node& copy = probe.nodes[0];
  std::ranges::fill(probe[copy.inputs[ops::kFilter]].quantization.scales, scale);
  Lower(probe, copy);
  return {{.weight_scale = scale, .multiplier = ops::Multipliers(GraphNode(probe, copy))[0]}};
}

}  // namespace

bool IsIntegerLayer(const Graph& graph, const Node& node) {
  if (node.op->family != &ops::kWeightedSumFamily) return false;
  return graph.View(node.inputs[ops::kData]).is_quantized() &&
         graph[node.outputs[0]].type != DataType::kInt32 && HasConstantWeights(graph, node);
}

IntegerLayer::IntegerLayer(const Graph& graph, const Node& node, const ChannelRanges& inputs) {
  const GraphNode view(graph, node);
  shape_ = ops::ReadConvolution(view);
  filter_ = view.input(ops::kFilter);
  bias_ = view.input(ops::kBias);
  multipliers_ = ops::Multipliers(view);
  wide_rounding_ = view.get(ops::kWideRounding);
  if (!ops::HasFloatSums(view)) {
    codes_ = ops::ReadOutputCodes(view);
    if (filter_.quantization.per_channel()) ordinary_ = OrdinaryEpilogue(graph, node);
  }

  if (bias_.present() ? bias_.type == DataType::kInt64 : wide_rounding_) {
    bias_type_ = DataType::kInt64;
    bias_limit_ = int64_t{1} << 46;  // TensorFlow Lite's sums have 48 bits.
  }
  // TensorFlow Lite takes int8 weights with a zero point only in a product without a bias.
  if (!bias_.present() && filter_.type == DataType::kInt8 && filter_.zero_point() != 0)
    bias_limit_ = 0;

  const int32_t zero_point = view.input(ops::kData).zero_point();
  const bool pads = MayPad(graph, node, shape_);
  // The rows of a fully connected node may cut across the channels.
  const ChannelRanges ranges =
      shape_.input_channels % inputs.size() == 0 ? inputs : ChannelRanges{Union(inputs)};
  for (int32_t input = 0; input < shape_.input_channels; ++input) {
    const int32_t low = RangeAt(ranges, input).min - zero_point;
    const int32_t high = RangeAt(ranges, input).max - zero_point;
    factors_.push_back({pads ? std::min(low, 0) : low, pads ? std::max(high, 0) : high});
  }
}

IntegerLayer::Epilogue IntegerLayer::EpilogueOf(int32_t output) const {
  constexpr int64_t kLimit = int64_t{1} << 61;  // As in the reference kernel.
  Epilogue epilogue{.weight_scale = filter_.quantization.scale(output)};
  if (multipliers_.size() != 0) epilogue.multiplier = multipliers_[output];
  if (!bias_.present()) return epilogue;
  epilogue.bias = bias_type_ == DataType::kInt64
                      ? Clamp(bias_.values<int64_t>()[output], -kLimit, kLimit)
                      : bias_.values<int32_t>()[output];
  return epilogue;
}

ChannelRanges IntegerLayer::OutputRanges() const {
  ChannelRanges ranges;
  for (int32_t output = 0; output < shape_.output_channels; ++output) {
    const Epilogue epilogue = EpilogueOf(output);
    int64_t low = epilogue.bias;
    int64_t high = epilogue.bias;
    ForEachWeight(output, [&](int32_t input, int64_t weight) {
      low += std::min(weight * factors_[input].min, weight * factors_[input].max);
      high += std::max(weight * factors_[input].min, weight * factors_[input].max);
    });
    const Multiplier multiplier = epilogue.multiplier;
    ranges.push_back(IsMonotonic(multiplier)
                         ? CodeRange{CodeOf(low, multiplier), CodeOf(high, multiplier)}
                         : codes_.range);
  }
  return ranges;
}

bool IntegerLayer::CanFold(int32_t output) const {
  int64_t low = EpilogueOf(output).bias;
  int64_t high = low;
  ForEachWeight(output, [&](int32_t input, int64_t weight) {
    if (!IsConstant(factors_[input])) return;
    const int64_t product = weight * factors_[input].min;
    (product < 0 ? low : high) += product;
  });
  return low >= -bias_limit_ && high <= bias_limit_;
}

std::optional<IntegerLayer::Epilogue> IntegerLayer::EpilogueFor(int32_t output,
                                                                int32_t code) const {
  const Epilogue own = EpilogueOf(output);
  for (const Epilogue& epilogue : {ordinary_.value_or(own), own}) {
    if (const std::optional<int64_t> bias = BiasFor(code, epilogue.multiplier))
      return Epilogue{*bias, epilogue.weight_scale, epilogue.multiplier};
  }
  return {};
}

int32_t IntegerLayer::CodeOf(int64_t sum, Multiplier multiplier) const {
  return codes_.ToCode(wide_rounding_ ? RescaleWide(sum, multiplier)
                                      : RescaleLong(sum, multiplier));
}

std::optional<int64_t> IntegerLayer::BiasFor(int32_t code, Multiplier multiplier) const {
  const double factor =
      wide_rounding_ ? std::ldexp(ShortenFraction(multiplier.fraction), multiplier.shift - 15)
                     : multiplier.real();
  const double ideal = factor == 0 ? 0 : (code - codes_.zero_point) / factor;
  const auto limit = static_cast<double>(bias_limit_);
  // A factor above 1 skips codes, so that only a neighbour may reach the clamp.
  for (const int offset : {0, -1, 1}) {
    const int64_t bias = std::llround(Clamp(ideal + offset, -limit, limit));
    if (CodeOf(bias, multiplier) == code) return bias;
  }
  return {};
}

}  // namespace octavo::passes
