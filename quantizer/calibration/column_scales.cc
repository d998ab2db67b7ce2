#include "quantizer/calibration/column_scales.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "data/open_samples.h"
#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/edit/open_axes.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// How a tensor comes from a float input, by rearranging alone.
struct Source {
  size_t input;
  std::vector<const Node*> nodes;  // The last first.
};

std::optional<Source> FindSource(const Editor& editor, TensorId id, const ResolvedRecipe& recipe,
                                 const Streaming& streaming) {
  std::vector<const Node*> nodes;
  for (const Node* node = nullptr; (node = editor.Producer(id)) != nullptr; id = node->inputs[0]) {
    if (!node->op->traits.rearranges || node->frozen) return {};
    nodes.push_back(node);
  }
  const std::vector<TensorId>& inputs = editor.graph().inputs;
  const size_t index = std::ranges::find(inputs, id) - inputs.begin();
  if (index == inputs.size() || editor[id].trained_range || streaming.Feeds(index) ||
      recipe.GivesInputRange(editor[id].name))
    return {};
  return Source{index, std::move(nodes)};
}

// For each element of the rearranged input, its place in the input, at some extents.
Ints FindPlaces(const Graph& graph, const Source& source, std::span<const int32_t> extents) {
  Graph chain = graph;  // An editor holds its nodes, so it has none.
  for (const Node* node : std::views::reverse(source.nodes)) chain.nodes.push_back(*node);
  SetExtents(chain, extents);
  Ints places(chain[chain.inputs[source.input]].shape.elements());
  std::iota(places.begin(), places.end(), 0);
  for (const Node& node : chain.nodes) {
    if (node.op->family->aliasing == Aliasing::kView) continue;
    Ints moved;
    ops::ReadWalk(GraphNode(chain, node)).ForEach([&](int32_t i) { moved.push_back(places[i]); });
    places = std::move(moved);
  }
  return places;
}

// The ranges along the last axis of the rearranged input.
std::vector<Range> MeasureColumns(const Graph& graph, const Source& source, const Samples& samples,
                                  size_t count) {
  TensorView tensor = graph.View(graph.inputs[source.input]);
  std::vector<Range> columns(count, {INFINITY, -INFINITY});
  Ints extents;
  Ints places;
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const Ints own = ExtentsOf(graph, samples, sample);
    if (std::exchange(extents, own) != own || sample == 0) places = FindPlaces(graph, source, own);
    const Bytes stored = ReadSample(samples, sample, source.input, tensor);
    const Floats values = ToReal(tensor, stored);
    for (size_t first = 0; first < values.size(); first += count) {
      for (size_t c = 0; c < count; ++c) {
        const float value = values[places[first + c]];
        columns[c] = Union(columns[c], {value, value});
      }
    }
  }
  return columns;
}

// Each column becomes (x - offset) / width.
struct Scaling {
  // Without `shifts`, zero stays zero, as padding needs, and signs stay.
  Scaling(const std::vector<Range>& columns, bool shifts) {
    for (const Range& column : columns) {
      whole = Union(whole, column);
      const Range range = shifts ? column : Union(column, {});
      offsets.push_back(shifts ? (range.min + range.max) / 2 : 0);
      widths.push_back(range.max - range.min);
    }
    // A column that never varied may do so yet.
    Floats sorted = widths;
    std::ranges::sort(sorted);
    const auto varying = std::ranges::upper_bound(sorted, 1e-30F);
    const float usual = varying == sorted.end() ? 1 : varying[(sorted.end() - varying) / 2];
    std::ranges::replace_if(widths, [](float width) { return width <= 1e-30F; }, usual);
  }

  Range whole;
  Floats offsets;
  Floats widths;
};

// Takes the inverse of a scaling into weights, and adds up what that gains.
class Absorber {
 public:
  explicit Absorber(const Scaling& scaling) : scaling_(scaling) {}

  void Absorb(float& weight, float& bias, size_t column) {
    bias += weight * scaling_.offsets[column];
    before_ += std::pow(double{weight} * (scaling_.whole.max - scaling_.whole.min), 2);
    weight *= scaling_.widths[column];
    after_ += std::pow(double{weight}, 2);
  }

  // The power of the input's rounding error at the results falls by a bit's worth.
  bool pays() const { return std::isfinite(before_) && before_ > 4 * after_; }

 private:
  const Scaling& scaling_;
  double before_ = 0;
  double after_ = 0;
};

// These two change the node only if it pays.
bool AbsorbInLayer(Editor& editor, Node& node, const Scaling& scaling) {
  const ops::Convolution shape = ops::ReadConvolution(editor.View(node));
  LayerWeights weights(editor.graph(), node);
  Absorber absorber(scaling);
  for (int32_t c = 0; c < weights.outputs(); ++c) {
    const int32_t first = c / shape.group_outputs() * shape.group_inputs();
    for (int32_t k = 0; k < weights.depth(); ++k)
      absorber.Absorb(weights(c, k), weights.bias[c], first + k % shape.group_inputs());
  }
  if (absorber.pays()) SetWeights(editor, node, weights);
  return absorber.pays();
}

bool AbsorbInGates(Editor& editor, Node& node, const Scaling& scaling) {
  const ops::Recurrence shape = ops::ReadRecurrence(editor.View(node));
  const auto read = [&](int operand) {
    const TensorId id = InputOf(node, operand);
    if (id == kNoTensor) return Floats(shape.cells);
    const auto values = editor[id].values<float>();
    return Floats(values.begin(), values.end());
  };
  std::map<int, Floats> operands;
  Absorber absorber(scaling);
  for (int gate = shape.first_gate; gate < ops::kGateCount; ++gate) {
    Floats& weights = operands[ops::kInputWeights + gate] = read(ops::kInputWeights + gate);
    Floats& biases = operands[ops::kGateBiases + gate] = read(ops::kGateBiases + gate);
    for (size_t i = 0; i < weights.size(); ++i)
      absorber.Absorb(weights[i], biases[i / shape.features], i % shape.features);
  }
  if (!absorber.pays()) return false;
  for (const auto& [operand, values] : operands) {
    const TensorId old = InputOf(node, operand);
    Tensor tensor = old != kNoTensor ? editor[old]
                                     : Tensor{.name = node.name + "/bias",
                                              .shape = {shape.cells},
                                              .kind = TensorKind::kConstant};
    tensor.data = MakeData(values);
    editor.SetInput(node, operand, editor.graph().AddTensor(std::move(tensor)));
  }
  return true;
}

// Whether the node's bias can take up the columns' offsets. Empty if it cannot take even scales.
std::optional<bool> TakesOffsets(const Graph& graph, const Node& node) {
  const GraphNode view(graph, node);
  if (node.op->family == &ops::kRecurrentFamily) {
    const auto is_known = [&](TensorId id) {
      return id == kNoTensor || IsFloatConstant(graph, id);
    };
    if (!std::ranges::all_of(std::views::drop(node.inputs, ops::kInputWeights), is_known))
      return {};
    return !ops::ReadRecurrence(view).normalized;  // There the bias comes after the norm.
  }
  if (node.op->family != &ops::kWeightedSumFamily || !HasFloatWeights(graph, node) ||
      graph[node.inputs[0]].dims().last() != ops::ReadConvolution(view).input_channels)
    return {};
  return !view.get(ops::kSamePadding) && !view.has(ops::kPadding) &&
         !LayerWeights(graph, node).KeepsSign();
}

}  // namespace

bool ScaleColumns(Graph& graph, ResolvedRecipe& recipe, const Calibration& calibration) {
  bool changed = false;
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op->family->macs == nullptr || !recipe[node].column_scales || recipe[node].ignored ||
        recipe.io != IoType::kFloat)
      return;
    const std::optional<Source> source =
        FindSource(editor, node.inputs[0], recipe, calibration.streaming);
    const std::optional<bool> shifts = source ? TakesOffsets(graph, node) : std::nullopt;
    if (!shifts) return;
    const int32_t columns = graph[node.inputs[0]].shape.last();
    const Scaling scaling(MeasureColumns(graph, *source, *calibration.samples, columns), *shifts);
    if (!(IsLayer(node) ? AbsorbInLayer : AbsorbInGates)(editor, node, scaling)) return;

    for (const Node* before : source->nodes) recipe.SetFloatEnd(*before);
    TensorId scaled = node.inputs[0];
    editor.Insert(node, [&](Builder& builder) {
      const auto apply = [&](const Operator& op, const Floats& values, const char* role) {
        scaled = builder.Add(op, {scaled, builder.Constant({columns}, values)}, {},
                             graph.AddTensor({.name = node.name + role}));
        recipe.SetFloatEnd(graph.nodes.back());
      };
      if (*shifts) apply(ops::kSub, scaling.offsets, "/column_offsets");
      apply(ops::kDiv, scaling.widths, "/column_scales");
    });
    editor.SetInput(node, 0, scaled);
    changed = true;
  });
  return changed;
}

}  // namespace octavo
