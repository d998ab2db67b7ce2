#include "graph/passes/channel_ranges.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/passes/integer_layer.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

CodeRange Join(CodeRange first, CodeRange second) {
  return {std::min(first.min, second.min), std::max(first.max, second.max)};
}

CodeRange Between(int32_t first, int32_t second) {
  return {std::min(first, second), std::max(first, second)};
}

ChannelRanges Map(ChannelRanges ranges, const auto& function) {
  for (CodeRange& range : ranges) range = function(range);
  return ranges;
}

bool HoldsCodes(const Tensor& tensor) {
  return IsCodeType(tensor.type) && tensor.quantization.scales.size() == 1;
}

ChannelRanges ConstantRanges(const Tensor& constant) {
  const CodeRange all = RangeOf(constant.type);
  ChannelRanges ranges(constant.shape.last(), {all.max, all.min});
  VisitCodeType(constant.type, [&]<typename Code>(Code) {
    const auto codes = constant.values<Code>();
    for (size_t i = 0; i < codes.size(); ++i)
      ranges[i % ranges.size()] = Join(ranges[i % ranges.size()], {codes[i], codes[i]});
  });
  return ranges;
}

// Each rule below is given the ranges of the node's inputs.
using Inputs = std::span<const ChannelRanges>;

// A table need not be monotonic, so each code counts. Extremes of blocks keep int16 quick.
ChannelRanges UnaryRanges(const NodeView& node, Inputs inputs) {
  constexpr int32_t kBlock = 256;
  const ops::QuantizedUnary function = ops::ReadQuantizedUnary(node);
  const CodeRange domain = Union(inputs[0]);
  ChannelRanges blocks;
  for (int32_t code = domain.min; code <= domain.max; ++code) {
    const int32_t result = function(code);
    if ((code - domain.min) % kBlock == 0) blocks.push_back({result, result});
    blocks.back() = Join(blocks.back(), {result, result});
  }
  return Map(inputs[0], [&](CodeRange range) {
    CodeRange results = Between(function(range.min), function(range.max));
    for (int32_t code = range.min; code < range.max;) {
      const int32_t place = code - domain.min;
      const bool whole = place % kBlock == 0 && code + kBlock - 1 <= range.max;
      results =
          Join(results, whole ? blocks[place / kBlock] : CodeRange{function(code), function(code)});
      code += whole ? kBlock : 1;
    }
    return results;
  });
}

ChannelRanges BinaryRanges(const NodeView& node, Inputs inputs) {
  using enum ops::BinaryKind;
  const ops::QuantizedBinary function = ops::ReadQuantizedBinary(node);
  const ops::BinaryKind kind = function.kind;
  // Monotonic in each operand while the other is held, so the extremes lie at the corners.
  const bool monotonic =
      IsMonotonic(function.result) &&
      (kind == kAdd || kind == kSub || kind == kMul || kind == kMaximum || kind == kMinimum);
  ChannelRanges ranges(std::lcm(inputs[ops::kLeft].size(), inputs[ops::kRight].size()));
  for (size_t channel = 0; channel < ranges.size(); ++channel) {
    const CodeRange left = RangeAt(inputs[ops::kLeft], channel);
    const CodeRange right = RangeAt(inputs[ops::kRight], channel);
    const auto along_right = [&](int32_t code) {
      return Between(function(code, right.min), function(code, right.max));
    };
    ranges[channel] = monotonic || (IsConstant(left) && IsConstant(right))
                          ? Join(along_right(left.min), along_right(left.max))
                          : function.codes.range;
  }
  return ranges;
}

ChannelRanges RequantizeRanges(const NodeView& node, Inputs inputs) {
  const OutputCodes codes = ops::ReadOutputCodes(node);
  const Multiplier multiplier = ops::Multipliers(node)[0];
  const auto function = [&, zero_point = node.input(0).zero_point()](int32_t code) {
    return codes.ToCode(Rescale(code - zero_point, multiplier));
  };
  return Map(inputs[0],
             [&](CodeRange range) { return Between(function(range.min), function(range.max)); });
}

// For operators whose results lie between the least and the greatest code that they read.
ChannelRanges ClampedRanges(const NodeView& node, Inputs inputs) {
  const CodeRange limits = ops::ReadOutputCodes(node).range;
  return Map(inputs[0], [&](CodeRange range) {
    return CodeRange{Clamp(range.min, limits.min, limits.max),
                     Clamp(range.max, limits.min, limits.max)};
  });
}

ChannelRanges PadRanges(const NodeView& node, Inputs inputs) {
  if (node.get(ops::kPadMode) != ops::PadMode::kConstant) return inputs[0];
  const int32_t zero_point = node.input(0).zero_point();
  const CodeRange fill = node.input(ops::kPadValue).present() ? inputs[ops::kPadValue][0]
                                                              : CodeRange{zero_point, zero_point};
  return Map(inputs[0], [&](CodeRange range) { return Join(range, fill); });
}

ChannelRanges ReshapeRanges(const NodeView& node, Inputs inputs) {
  if (node.output(0).shape.last() % inputs[0].size() == 0) return inputs[0];
  return {Union(inputs[0])};
}

ChannelRanges ReduceRanges(const NodeView& node, Inputs inputs) {
  if (node.op().rule.output == OutputRange::kSameAsInputs) return inputs[0];
  const OutputCodes codes = ops::ReadOutputCodes(node);
  const int32_t zero_point = node.input(0).zero_point();
  const Multiplier multiplier = ops::Multipliers(node)[0];
  const int64_t gain = int64_t{ops::ReadReduction(node).reduced.size()} << node.get(ops::kHeadroom);
  const double ratio =
      double{node.input(0).quantization.scale()} / node.output(0).quantization.scale();
  const bool is_mean = &node.op() == &ops::kMean;
  // A mean's multiplier follows the count. At any count the first of its two roundings moves the
  // result by at most a quarter of a code, and the multiplier's own error by far less.
  const auto means_of = [&](int32_t code) {
    constexpr double kSlack = 0.26;
    const double real = Clamp((code - zero_point) * ratio, -1e6, 1e6);
    const int32_t present = codes.ToCode(RescaleLong((code - zero_point) * gain, multiplier));
    return Join({present, present}, {codes.ToCode(std::llround(real - kSlack)),
                                     codes.ToCode(std::llround(real + kSlack))});
  };
  return Map(inputs[0], [&](CodeRange range) {
    if (is_mean) return Join(means_of(range.min), means_of(range.max));
    const bool zeros = range == CodeRange{zero_point, zero_point};
    return zeros ? CodeRange{codes.zero_point, codes.zero_point} : codes.range;
  });
}

bool PadsNoChannel(const Graph& /*graph*/, const Node& node) {
  const Dims amounts = node.attributes.dims(ops::kAmounts);
  return amounts.size() >= 2 && amounts.end()[-2] == 0 && amounts.back() == 0;
}

bool ReducesNoChannel(const Graph& graph, const Node& node) {
  const auto axes = GraphNode(graph, node).get(ops::kAxes);
  return node.op->rule.output != OutputRange::kNotQuantized && !axes.empty() &&
         axes.back() != graph[node.inputs[0]].shape.rank() - 1;
}

struct ChannelRule {
  const Family* family;
  ChannelRanges (*ranges)(const NodeView& node, Inputs inputs);
  bool (*applies)(const Graph& graph, const Node& node) = nullptr;  // Null for always.
};

constexpr ChannelRule kRules[] = {
    {&ops::kBinaryFamily, BinaryRanges},
    {&ops::kPadFamily, PadRanges, PadsNoChannel},
    {&ops::kPoolFamily, ClampedRanges},
    {&ops::kReduceFamily, ReduceRanges, ReducesNoChannel},
    {&ops::kRequantizeFamily, RequantizeRanges},
    {&ops::kReshapeFamily, ReshapeRanges},
    {&ops::kResizeFamily, ClampedRanges},
    {&ops::kUnaryFamily, UnaryRanges},
};

const ChannelRule* FindRule(const Graph& graph, const Node& node) {
  const ChannelRule* rule = std::ranges::find(kRules, node.op->family, &ChannelRule::family);
  const auto has_channels = [&](TensorId id) {
    return id == kNoTensor || (HoldsCodes(graph[id]) && !graph[id].dims().last().is_open());
  };
  const bool fits = rule != std::end(kRules) && std::ranges::all_of(node.inputs, has_channels) &&
                    has_channels(node.outputs[0]) &&
                    (rule->applies == nullptr || rule->applies(graph, node));
  return fits ? rule : nullptr;
}

}  // namespace

CodeRange Union(const ChannelRanges& ranges) {
  return std::accumulate(ranges.begin(), ranges.end(), ranges[0], Join);
}

bool IsChannelwise(const Graph& graph, const Node& node) {
  return FindRule(graph, node) != nullptr;
}

std::vector<ChannelRanges> FindChannelRanges(const Graph& graph) {
  std::vector<ChannelRanges> ranges;
  for (const Tensor& tensor : graph.tensors)
    ranges.push_back({IsCodeType(tensor.type) ? RangeOf(tensor.type) : RangeOf(DataType::kInt32)});
  for (const Node& node : graph.nodes) {
    if (IsIntegerLayer(graph, node) && HoldsCodes(graph[node.outputs[0]])) {
      ranges[Index(node.outputs[0])] =
          IntegerLayer(graph, node, ranges[Index(node.inputs[ops::kData])]).OutputRanges();
    } else if (const ChannelRule* rule = FindRule(graph, node)) {
      std::vector<ChannelRanges> inputs;
      for (const TensorId id : node.inputs) {
        if (id != kNoTensor && graph[id].is_constant())
          ranges[Index(id)] = ConstantRanges(graph[id]);
        inputs.push_back(id == kNoTensor ? ChannelRanges() : ranges[Index(id)]);
      }
      ranges[Index(node.outputs[0])] = rule->ranges(GraphNode(graph, node), inputs);
    }
  }
  return ranges;
}

}  // namespace octavo::passes
