#include "graph/edit/layer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "graph/edit/editor.h"
#include "graph/ir/values.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/transpose_conv.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {

bool IsFloatConstant(const Graph& graph, TensorId id) {
  return id != kNoTensor && graph[id].is_constant() && graph[id].type == DataType::kFloat32;
}

bool AreConstant(const Graph& graph, std::span<const TensorId> ids) {
  return std::ranges::all_of(
      ids, [&](TensorId id) { return id == kNoTensor || graph[id].is_constant(); });
}

std::optional<float> ScalarOf(const Graph& graph, TensorId id) {
  if (!IsFloatConstant(graph, id) || graph[id].shape.elements() != 1) return {};
  return graph[id].values<float>()[0];
}

bool HasConstantWeights(const Graph& graph, const Node& node) {
  return AreConstant(graph, std::array{node.inputs[ops::kFilter], InputOf(node, ops::kBias)});
}

bool HasFloatWeights(const Graph& graph, const Node& node) {
  if (!IsLayer(node)) return false;
  const TensorId bias = InputOf(node, node.op->rule.bias);
  return IsFloatConstant(graph, node.inputs[node.op->rule.weights]) &&
         (bias == kNoTensor || IsFloatConstant(graph, bias));
}

ops::Window WindowOf(const NodeView& node) {
  const Family* family = node.op().family;
  if (family == &ops::kWeightedSumFamily) return ops::ReadConvolution(node).window;
  if (family == &ops::kTransposeConvFamily) return ops::ReadTransposeConv(node).window;
  return family == &ops::kPoolFamily ? ops::ReadPool(node).window : ops::Window();
}

bool IsTransposed(const NodeView& product, int side) {
  const auto transposed = product.get(ops::kTransposed);
  return !transposed.empty() && transposed[side] != 0;
}

LayerWeights::LayerWeights(const Graph& graph, const Node& node)
    : split(graph[node.inputs[ops::kFilter]].shape, node.op->rule.weight_axis),
      filter(ToReal(graph.View(node.inputs[ops::kFilter]), *graph[node.inputs[ops::kFilter]].data)),
      bias(outputs()) {
  const TensorView stored = graph.View(InputOf(node, node.op->rule.bias));
  if (stored.is_constant()) ToReal(stored, stored.data, bias);
}

void LayerWeights::ScaleOutput(int32_t output, float factor) {
  for (int32_t k = 0; k < depth(); ++k) (*this)(output, k) *= factor;
  bias[output] *= factor;
}

bool LayerWeights::KeepsSign() const {
  const auto is_negative = [](float value) { return value < 0; };
  return std::ranges::none_of(filter, is_negative) && std::ranges::none_of(bias, is_negative);
}

Tensor FloatBias(std::string name, const Floats& values) {
  return {.name = std::move(name),
          .shape = {static_cast<int32_t>(values.size())},
          .kind = TensorKind::kConstant,
          .data = MakeData(values)};
}

void SetWeights(Editor& editor, Node& node, const LayerWeights& weights) {
  Graph& graph = editor.graph();
  const TensorId old = node.inputs[ops::kFilter];
  Tensor filter = graph[old];
  filter.data = MakeData(weights.filter);
  editor.SetInput(node, ops::kFilter, graph.AddTensor(std::move(filter)));
  if (editor.IsUnused(old)) graph[old].data = nullptr;  // Large models should not be held twice.
  editor.SetInput(node, ops::kBias, graph.AddTensor(FloatBias(node.name + "/bias", weights.bias)));
}

Range ClampOf(const Graph& graph, const Node& node) {
  const ops::RealRange clamp = ops::ReadClamp(GraphNode(graph, node));
  return {clamp.min, clamp.max};
}

bool CanClamp(const Operator& op) {
  return std::ranges::any_of(op.family->attributes, [](const AttributeSpec& spec) {
    return std::string_view(spec.name) == ops::kClamp.name;
  });
}

void AddClamp(const Graph& graph, Node& node, const Range& range) {
  const Range both = ComposeClamps(ClampOf(graph, node), range);
  if (both != Range{-INFINITY, INFINITY})
    node.attributes.Set(ops::kClamp, Floats{both.min, both.max});
}

Quantization QuantizationOfSums(const Floats& weight_scales, float input_scale) {
  Quantization quantization{weight_scales, {0}};
  for (float& scale : quantization.scales) scale *= input_scale;
  return quantization;
}

Tensor QuantizeBias(std::string name, const Floats& real, const Floats& weight_scales,
                    float input_scale, DataType type) {
  Tensor bias{std::move(name),
              type,
              {static_cast<int32_t>(real.size())},
              QuantizationOfSums(weight_scales, input_scale),
              TensorKind::kConstant};
  const double limit = type == DataType::kInt64 ? 0x1p46 : INT32_MAX;
  std::vector<int64_t> codes;
  for (size_t c = 0; c < real.size(); ++c) {
    const double steps = real[c] / (double{input_scale} * weight_scales[c % weight_scales.size()]);
    codes.push_back(std::isnan(steps) ? 0 : std::llround(std::clamp(steps, -limit, limit)));
  }
  bias.data =
      type == DataType::kInt64 ? MakeData(codes) : MakeData(Ints(codes.begin(), codes.end()));
  return bias;
}

}  // namespace octavo
