#include "quantizer/prepare/prepare.h"

#include <algorithm>

#include "graph/edit/cache.h"
#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "quantizer/prepare/decoder.h"
#include "quantizer/prepare/float_ends.h"
#include "runtime/ops/all.h"

namespace octavo {
namespace {

// An ignored layer still takes in its bias and activation, as it does in what `inspect` shows.
void Freeze(Graph& graph, const Recipe& recipe) {
  for (Node& node : graph.nodes) {
    const bool integer = !graph[node.inputs[0]].quantization.empty() && !node.op->traits.converts;
    node.frozen = integer ||
                  (node.op->family->macs == nullptr && IsIgnored(recipe, node.op->name, node.name));
  }
}

// Simplifying may give a layer another operator, but leaves it its name.
Recipe IgnoreLayersByName(const Graph& graph, Recipe recipe) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    if (node.op == &ops::kMatMul && IsIgnored(recipe, node.op->name, ""))
      names.push_back(node.name);
  }
  recipe.ignore.insert(recipe.ignore.end(), names.begin(), names.end());
  return recipe;
}

// A bias must be known when it is rounded, so one that is computed becomes an addition.
void SplitComputedBias(Editor& editor, Node& node) {
  const TensorId bias = InputOf(node, ops::kBias);
  if (!IsLayer(node) || bias == kNoTensor || editor[bias].is_constant()) return;
  editor.Replace(node, [&](Builder& builder) {
    Attributes attributes = node.attributes;
    attributes.Erase(ops::kClamp);
    const TensorId sums =
        builder.Add(*node.op, {node.inputs[0], node.inputs[ops::kFilter]}, attributes);
    builder.Add(ops::kAdd, {sums, builder.Reshape(bias, {-1})}, {}, node.outputs[0]);
    AddClamp(editor.graph(), editor.graph().nodes.back(), ClampOf(editor.graph(), node));
  });
}

// A pool keeps its input's scale, though averages of whole images are far smaller. A mean has its
// own.
void GlobalPoolToMean(Editor& editor, Node& node) {
  const GraphNode view = editor.View(node);
  if (node.op != &ops::kAveragePool || view.has(ops::kClamp) || node.attributes.is_open()) return;
  const Dims image = editor[node.inputs[0]].dims();
  if (image[1].is_open() || image[2].is_open()) return;
  const ops::Window window = ops::ReadPool(view).window;
  for (const ops::WindowAxis& axis : {window.rows, window.columns}) {
    if (axis.output != 1 || axis.taps - axis.padding < axis.input) return;
  }
  node.op = &ops::kMean;
  node.attributes = {{ops::kAxes, Ints{1, 2}}, {ops::kKeepDims, true}};
}

// Powers and quotients with a constant have simpler twins.
void SimplifyArithmetic(Editor& editor, Node& node) {
  if ((node.op != &ops::kPow && node.op != &ops::kDiv) ||
      !IsFloatConstant(editor.graph(), node.inputs[ops::kRight]))
    return;
  const auto values = editor[node.inputs[ops::kRight]].values<float>();
  if (node.op == &ops::kDiv) {
    if (std::ranges::count(values, 0.0F) > 0) return;
    editor.Replace(node, [&](Builder& builder) {
      builder.Add(ops::kMul,
                  {node.inputs[0], builder.Add(ops::kReciprocal, {node.inputs[ops::kRight]})},
                  node.attributes, node.outputs[0]);
    });
  } else if (values.size() == 1 &&
             editor[node.inputs[0]].dims() == editor[node.outputs[0]].dims()) {
    static constexpr std::pair<float, const Operator*> kPowers[] = {
        {2, &ops::kSquare}, {0.5F, &ops::kSqrt}, {-0.5F, &ops::kRsqrt}, {-1, &ops::kReciprocal}};
    const auto* power =
        std::ranges::find(kPowers, values[0], &std::pair<float, const Operator*>::first);
    if (power == std::end(kPowers)) return;
    editor.Replace(node, [&](Builder& builder) {
      builder.Add(*power->second, {node.inputs[0]}, node.attributes, node.outputs[0]);
    });
  }
}

// Only int8 codes end where a trained range does. Under any other type it must still clamp.
void ClampToTrainedRanges(Graph& graph, const Recipe& recipe) {
  for (Node& node : graph.nodes) {
    if (node.op != &ops::kClip || !graph[node.outputs[0]].trained_range) continue;
    const NodeSettings settings = SettingsFor(recipe, ops::kFakeQuant.name, node.name);
    if (settings.activations != Precision::kInt8 || settings.symmetric)
      AddClamp(graph, node, *graph[node.outputs[0]].trained_range);
  }
}

void ChooseForms(Graph& graph, const Recipe& recipe) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    const NodeSettings settings = SettingsFor(recipe, node.op->name, node.name);
    const bool all_float = settings.activations == Precision::kFloat &&
                           recipe.defaults.activations == Precision::kFloat;
    if (all_float || IsIgnored(recipe, node.op->name, node.name) ||
        graph[node.inputs[0]].type != DataType::kFloat32)
      return;
    if (IsLayer(node)) return SplitComputedBias(editor, node);
    if (node.op->family == &ops::kBinaryFamily) return SimplifyArithmetic(editor, node);
    // A rule for the pool must not be lost by renaming its operator.
    if (settings == SettingsFor(recipe, ops::kMean.name, node.name)) GlobalPoolToMean(editor, node);
  });
}

// The fused node has one set of settings. So either no rule singles out any of its parts, or the
// rules give them all its own. It takes the last part's name, and a rule for that name is one for
// it.
bool MayFuse(std::span<Node* const> parts, const Recipe& recipe) {
  const NodeSettings fused = SettingsFor(recipe, ops::kAttention.name, parts.back()->name);
  const auto is_plain = [&](const Node* part) {
    return SettingsFor(recipe, part->op->name, part == parts.back() ? "" : part->name) ==
           SettingsFor(recipe, "", "");
  };
  const auto is_alike = [&](const Node* part) {
    return SettingsFor(recipe, part->op->name, part->name) == fused;
  };
  return fused.fuse_attention &&
         (std::ranges::all_of(parts, is_plain) || std::ranges::all_of(parts, is_alike));
}

void FuseAttention(Graph& graph, const Recipe& recipe) {
  const NodeSettings& all = recipe.defaults;
  const bool has_float = all.activations == Precision::kFloat || all.dynamic || all.row_scales;
  passes::RecognizeAttention(
      graph, {.may_fuse = [&](std::span<Node* const> parts) { return MayFuse(parts, recipe); },
              .assumes_flags = !has_float});
  // Spelt out, such a norm still exports in integers, which a model with attention no longer does.
  if (std::ranges::count(graph.nodes, &ops::kAttention, &Node::op) > 0 || IsDecoder(graph))
    passes::RecognizeRmsNorms(graph);
}

// Freezes what must not change, absorbs trained ranges, and simplifies the rest.
Graph SimplifyFor(Graph graph, const Recipe& recipe, const PassObserver& observer) {
  static constexpr Pass kTrained[] = {{"absorb trained ranges", passes::AbsorbTrainedRanges},
                                      {"hoist trained ranges", passes::HoistTrainedRanges}};
  passes::ExpandAttention(graph);  // The recipe may name its parts.
  Freeze(graph, recipe);
  RunPasses(graph, std::span(kTrained).first(1), observer);
  ClampToTrainedRanges(graph, recipe);
  RunPasses(graph, std::span(kTrained).last(1), observer);
  Simplify(graph, observer);
  FuseAttention(graph, recipe);
  if (observer) observer("recognize attention", graph);
  ChooseForms(graph, recipe);
  MakeNamesUnique(graph);
  if (observer) observer("choose forms", graph);
  return graph;
}

}  // namespace

Prepared Prepare(Graph graph, const Recipe& recipe, const PassObserver& observer) {
  const Recipe named = IgnoreLayersByName(graph, recipe);
  Expanded expanded = ExpandWhereAsked(std::move(graph), named);
  Graph simple = SimplifyFor(std::move(expanded.graph), expanded.recipe, observer);
  ResolvedRecipe resolved(expanded.recipe, simple);
  if (IsDecoder(simple)) ResolveForDecoder(simple, resolved);
  ChooseFloatEnds(simple, resolved);
  return {std::move(simple), std::move(resolved), std::move(expanded.forced)};
}

bool HasAttention(const Graph& graph, const Recipe& recipe) {
  const auto has = [](const Graph& own, const Operator& op) {
    return std::ranges::count(own.nodes, &op, &Node::op) > 0;
  };
  const bool may =
      has(graph, ops::kAttention) || (has(graph, ops::kSoftmax) && has(graph, ops::kMatMul));
  return may && has(Prepare(graph, recipe).graph, ops::kAttention);
}

}  // namespace octavo
