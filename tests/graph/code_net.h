// Builds integer graphs in which chosen channels are dead.

#pragma once

#include <cmath>
#include <cstring>
#include <random>

#include "graph/edit/layer.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "tests/support/quantizing.h"

namespace octavo::testing {

struct Layer {
  int32_t outputs = 4;
  Ints off = {};      // Outputs whose bias keeps them at the zero point, under a ReLU.
  Ints flat = {};     // Outputs with zero weights, which hold another code.
  Ints ignored = {};  // Inputs with zero weights.
  int32_t taps = 1;
  int32_t groups = 1;
  Attributes attributes = {};
  bool has_bias = true;
};

struct Types {
  DataType data = DataType::kInt8;
  DataType weights = DataType::kInt8;
  DataType bias = DataType::kInt32;
  bool per_channel = false;
};

// Builds integer graphs with seeded weights, scaled so that live channels seldom saturate.
class CodeNet {
 public:
  explicit CodeNet(Types types = {}, uint32_t seed = 1) : types_(types), random_(seed) {}

  int32_t Pick(int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random_() % (high - low + 1));
  }

  TensorId Input(const Shape& shape = {1, 4, 4, 3}) {
    Tensor input = Activation();
    input.shape = shape;
    return AddInput(graph, input);
  }

  // Its channel c holds codes[c].
  TensorId Constant(const Ints& codes) {
    Tensor constant = Activation();
    constant.shape = {static_cast<int32_t>(codes.size())};
    return Store(constant, {codes.begin(), codes.end()});
  }

  TensorId Add(const Operator& op, const std::vector<TensorId>& inputs,
               const Attributes& attributes = {}) {
    Tensor output = Activation();
    if (op.rule.output == OutputRange::kSameAsInputs)
      output.quantization = graph[inputs[0]].quantization;
    return AddNode(graph, op, inputs, output, attributes);
  }

  TensorId Conv(TensorId input, const Layer& layer = {}) {
    const int32_t depth = graph[input].shape.last() / layer.groups;
    return AddLayer(ops::kConv, input, {layer.outputs, layer.taps, layer.taps, depth}, layer);
  }
  TensorId Depthwise(TensorId input, const Layer& layer) {
    return AddLayer(ops::kDepthwiseConv, input, {1, layer.taps, layer.taps, layer.outputs}, layer);
  }
  TensorId Dense(TensorId input, int32_t depth, const Layer& layer = {}) {
    return AddLayer(ops::kFullyConnected, input, {layer.outputs, depth}, layer);
  }

  Tensor& LastOperand(int index) { return graph[graph.nodes.back().inputs[index]]; }

  Graph Finish(std::vector<TensorId> outputs) const {
    Graph result = graph;
    result.outputs = std::move(outputs);
    return result;
  }

  Graph graph;

 private:
  Tensor Activation() {
    const bool wide = types_.data == DataType::kInt16;
    const float scale = static_cast<float>(Pick(700, 1000)) * (wide ? 1e-7F : 3e-5F);
    const int32_t zero_point = wide ? 0 : RangeOf(types_.data).min + Pick(80, 150);
    return {.name = fmt::format("t{}", graph.tensors.size()),
            .type = types_.data,
            .quantization = {{scale}, {zero_point}}};
  }

  TensorId Store(Tensor tensor, const std::vector<int64_t>& values) {
    Bytes bytes(ByteSize(tensor.type, tensor.shape));
    const size_t size = ElementBits(tensor.type) / 8;
    for (size_t i = 0; i < values.size(); ++i) {
      if (size == 0) bytes[i / 2] |= static_cast<std::byte>((values[i] & 15) << (i % 2 * 4));
      std::memcpy(bytes.data() + i * size, &values[i], size);
    }
    return AddConstant(graph, std::move(tensor), bytes);
  }

  TensorId AddLayer(const Operator& op, TensorId input, const Shape& shape, Layer layer) {
    const auto has = [](const Ints& list, int64_t i) { return std::ranges::count(list, i) != 0; };
    const int32_t axis = op.rule.weight_axis;
    const int64_t depth = shape.elements() / layer.outputs;
    const int32_t limit = types_.weights == DataType::kInt4 ? 7 : 100;
    Quantization weights{.axis = axis};
    for (int32_t i = 0; i < (types_.per_channel ? layer.outputs : 1); ++i) {
      weights.scales.push_back(static_cast<float>(Pick(100, 200) / std::sqrt(depth) / 100 / limit));
      weights.zero_points.push_back(types_.weights == DataType::kUInt8 ? Pick(110, 140) : 0);
    }
    std::vector<int64_t> codes;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      const int64_t output = axis == 0 ? i / depth : i % layer.outputs;
      const bool zero = has(layer.flat, output) || has(layer.ignored, i % shape.last());
      const int32_t magnitude = zero ? 0 : Pick(limit / 4, limit);
      codes.push_back(magnitude * (2 * Pick(0, 1) - 1) +
                      weights.zero_points[output % weights.zero_points.size()]);
    }
    std::vector<int64_t> bias;
    for (int32_t i = 0; i < layer.outputs; ++i) {
      const float step =
          graph[input].quantization.scales[0] * weights.scales[i % weights.scales.size()];
      const int64_t huge = int64_t{1} << (types_.bias == DataType::kInt64 ? 40 : 30);
      bias.push_back(has(layer.off, i) ? -huge : std::llround(Pick(50, 150) / 100.0 / step));
    }
    if (!layer.off.empty()) layer.attributes.Set(ops::kClamp, Floats{0, INFINITY});
    std::vector inputs = {input, Store({"filter", types_.weights, shape, weights}, codes)};
    if (layer.has_bias) inputs.push_back(Store({"bias", types_.bias, {layer.outputs}}, bias));
    return Add(op, inputs, layer.attributes);
  }

  Types types_;
  std::mt19937 random_;
};

}  // namespace octavo::testing
