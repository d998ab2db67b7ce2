#include "formats/tflite/spell_layers.h"

#include <algorithm>
#include <functional>

#include "graph/edit/layer.h"
#include "graph/edit/widen.h"
#include "graph/ir/values.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {
namespace {

using enum DataType;

// Its optimized kernels rely on no weight being -128.
constexpr int32_t kLargestWeight = 127;

// Each weight less its zero point, which is from -255 to 255.
Ints StepsOf(Graph& graph, TensorId filter) {
  TensorView view = graph.View(filter);
  const Floats ones(view.quantization.scales.size(), 1);
  view.quantization.scales = ones;
  const Floats steps = ToReal(view, view.data);
  return {steps.begin(), steps.end()};
}

TensorId AddSymmetricFilter(Builder& builder, TensorId like, const Shape& shape, const Ints& steps,
                            int32_t axis) {
  Quantization quantization{builder.graph()[like].quantization.scales, {0}};
  if (quantization.scales.size() > 1) quantization.axis = axis;
  return builder.Constant(kInt8, shape, MakeData(std::vector<int8_t>(steps.begin(), steps.end())),
                          builder.Temporary(kInt8, quantization));
}

// A tensor for the same real values in the other type of byte.
TensorId TwinOf(Builder& builder, TensorId id, DataType type) {
  Quantization quantization = builder.graph()[id].quantization;
  for (int32_t& zero_point : quantization.zero_points)
    zero_point += RangeOf(type).min - RangeOf(builder.type(id)).min;
  return builder.Temporary(type, quantization);
}

// Has `append` make the layer on data and results in the other type of byte. Such layers in a row
// stay in it.
void AppendInOtherBytes(const Editor& editor, Builder& builder, Node node,
                        const std::function<void(Node)>& append) {
  const DataType type = builder.type(node.inputs[0]) == kInt8 ? kUInt8 : kInt8;
  const TensorId data = TwinOf(builder, node.inputs[0], type);
  const Node* source = editor.Producer(node.inputs[0], ops::kRequantize);
  const bool has_twin =
      source != nullptr && !editor.View(*source).has(ops::kClamp) &&
      ops::CheckSameCodes(editor.View(*source).input(0), builder.graph().View(data)).ok();
  node.inputs[0] =
      has_twin ? source->inputs[0] : builder.Add(ops::kRequantize, {node.inputs[0]}, {}, data);
  const TensorId result = node.outputs[0];
  const TensorId twin = node.outputs[0] = TwinOf(builder, result, type);
  append(std::move(node));
  builder.Add(ops::kRequantize, {twin}, {}, result);
}

// Its legacy uint8 kernels take one zero point for all weights.
void AppendUnsignedLayer(Builder& builder, Node node, const Ints& steps) {
  const TensorId filter = TwinOf(builder, node.inputs[ops::kFilter], kUInt8);
  std::vector<uint8_t> codes;
  for (const int32_t step : steps)
    codes.push_back(step + builder.graph().View(filter).zero_point());
  node.inputs[ops::kFilter] =
      builder.Constant(kUInt8, builder.shape(node.inputs[ops::kFilter]), MakeData(codes), filter);
  builder.Append(std::move(node));
}

// The weights as [outputs, taps, inputs of a group], which for a depthwise layer is a transpose.
struct GroupedFilter {
  GroupedFilter(const Shape& stored, bool depthwise, const Ints& stored_steps, int32_t channels)
      : shape(depthwise ? Shape{stored[3], stored[1], stored[2], 1} : stored),
        steps(depthwise ? TransposeMatrix(stored_steps, stored.elements(1, 3)) : stored_steps),
        groups(channels / shape.last()) {}

  size_t rows() const { return steps.size() / shape.last(); }
  size_t GroupOf(size_t row) const { return row / (rows() / groups); }

  Shape shape;
  Ints steps;
  int32_t groups;
};

// An input channel with a weight beyond a byte is read again, and the weight is shared among the
// copies. All groups must have one size, so the smaller ones are filled up with zero weights. A
// depthwise layer becomes a grouped one.
void AppendSplitLayer(Builder& builder, Node node, const Ints& steps) {
  const TensorId stored = node.inputs[ops::kFilter];
  TensorId data = node.inputs[0];
  const bool dense = node.op == &ops::kFullyConnected;
  const int32_t channels = dense ? builder.shape(stored)[1] : builder.dims(data).last().fixed();
  if (builder.rank(data) == 0 || builder.dims(data).last() != channels)
    data = builder.Reshape(data, {FloorDivide(builder.dims(data).elements(), channels), channels});
  GroupedFilter filter(builder.shape(stored), node.op == &ops::kDepthwiseConv, steps, channels);
  const int32_t depth = filter.shape.last();

  Ints largest(channels, 1);
  for (size_t i = 0; i < steps.size(); ++i) {
    int32_t& own = largest[filter.GroupOf(i / depth) * depth + i % depth];
    own = std::max(own, std::abs(filter.steps[i]));
  }
  std::vector<Ints> reads(filter.groups);
  size_t wider = 0;
  for (int32_t channel = 0; channel < channels; ++channel) {
    Ints& own = reads[channel / depth];
    own.insert(own.end(), (largest[channel] - 1) / kLargestWeight + 1, channel);
    wider = std::max(wider, own.size());
  }
  Ints indices;
  for (Ints& own : reads) {
    own.resize(wider, own.back());
    indices.insert(indices.end(), own.begin(), own.end());
  }
  Ints parts;
  for (size_t row = 0; row < filter.rows(); ++row) {
    for (const int32_t channel : reads[filter.GroupOf(row)]) {
      int32_t& left = filter.steps[row * depth + channel % depth];
      left -= parts.emplace_back(std::clamp(left, -kLargestWeight, kLargestWeight));
    }
  }

  filter.shape[filter.shape.rank() - 1] = static_cast<int32_t>(wider);
  if (std::ssize(indices) > channels) {
    node.inputs[0] = builder.Add(
        ops::kGather,
        {data, builder.Constant(kInt32, {static_cast<int32_t>(indices.size())}, MakeData(indices))},
        {{ops::kAxis, builder.rank(data) - 1}});
  }
  node.inputs[ops::kFilter] = AddSymmetricFilter(builder, stored, filter.shape, parts, 0);
  if (node.op == &ops::kDepthwiseConv) node.op = &ops::kConv;
  builder.Append(std::move(node));
}

}  // namespace

bool IsIntegerLayer(const Graph& graph, const Node& node) {
  return IsLayer(node) && IsCodeType(graph[node.inputs[0]].type) &&
         IsCodeType(graph[node.outputs[0]].type) && HasConstantWeights(graph, node) &&
         ElementBits(graph[node.inputs[ops::kFilter]].type) <= 8;
}

void AppendPlainLayer(Editor& editor, Builder& builder, const Node& node, TfliteRuntime runtime) {
  Node plain = node;
  plain.attributes.Erase(ops::kFloatRatio);  // A multiplier then changes by 2^-24 at most.
  const bool wide = builder.type(node.inputs[0]) == kInt16;
  const TensorId bias = InputOf(node, ops::kBias);
  // On int16, an int32 bias selects a rounding that only its plain convolution always has.
  const bool short_bias = wide && bias != kNoTensor && builder.type(bias) == kInt32;
  const bool regroups = short_bias && node.op == &ops::kDepthwiseConv;
  if (short_bias && node.op == &ops::kTransposeConv && runtime == TfliteRuntime::kMicro)
    plain.inputs[ops::kBias] = AsInt64(builder, bias);
  const TensorId filter = node.inputs[ops::kFilter];
  const Ints steps = StepsOf(builder.graph(), filter);
  const QuantizationView stored = builder.graph().View(filter).quantization;
  const bool symmetric =
      builder.type(filter) != kUInt8 && builder.graph()[filter].quantization.is_symmetric();
  const bool fits = symmetric || std::ranges::all_of(steps, [](int32_t step) {
                      return std::abs(step) <= kLargestWeight;
                    });
  const auto append_signed = [&](Node layer) {
    if (!fits || regroups) return AppendSplitLayer(builder, std::move(layer), steps);
    layer.inputs[ops::kFilter] = AddSymmetricFilter(builder, filter, builder.shape(filter), steps,
                                                    node.op->rule.weight_axis);
    builder.Append(std::move(layer));
  };
  if (builder.type(node.inputs[0]) == kUInt8) {
    AppendInOtherBytes(editor, builder, std::move(plain), append_signed);
  } else if (!fits && runtime == TfliteRuntime::kLite && !wide && !stored.per_channel()) {
    AppendInOtherBytes(editor, builder, std::move(plain),
                       [&](Node layer) { AppendUnsignedLayer(builder, std::move(layer), steps); });
  } else {
    append_signed(std::move(plain));
  }
}

}  // namespace octavo::tflite
