#include "quantizer/training/rewrite.h"

#include <cmath>
#include <map>
#include <optional>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/ir/format.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::training {
namespace {

struct Levels {
  bool is_signed = true;            // Narrow, and symmetric around zero.
  std::optional<Range> range = {};  // Without one the node measures its input.
};

bool Inherits(const Node& node) {
  return node.op->traits.rearranges || node.op == &ops::kClip ||
         node.op->family == &ops::kPoolFamily;
}

// What the node's operator or its fused activation says of its results.
std::optional<Levels> Prescribed(const Graph& graph, const Node& node) {
  const Range clamp = ClampOf(graph, node);
  if (clamp.min == 0 && clamp.max > 0)
    return Levels{false, std::isinf(clamp.max) ? std::nullopt : std::optional(clamp)};
  const OutputRange fixed =
      node.op->traits.elementwise ? node.op->rule.output : OutputRange::kMeasured;
  if (fixed == OutputRange::kUnit) return Levels{false, Range{0, 1}};
  if (fixed == OutputRange::kSignedUnit) return Levels{true, Range{-1, 1}};
  return {};
}

std::optional<Levels> ChooseLevels(const Editor& editor, TensorId id,
                                   const Statistics* statistics) {
  TensorId origin = id;
  for (const Node* node = editor.Producer(id); node != nullptr; node = editor.Producer(origin)) {
    if (const std::optional<Levels> levels = Prescribed(editor.graph(), *node)) return levels;
    if (!Inherits(*node)) break;
    origin = node->inputs[0];
  }
  const Node* producer = editor.Producer(origin);
  const bool weights = producer != nullptr && producer->op == &ops::kDequantize &&
                       editor[producer->inputs[0]].is_constant();
  if (editor[origin].is_constant() || weights) return Levels();
  if (statistics != nullptr && statistics->tensors.contains(editor[origin].name)) {
    return Levels{
        false, Format::Covering(statistics->tensors.at(editor[origin].name).range, DataType::kInt8)
                   .range()};
  }
  return producer == nullptr ? std::optional(Levels()) : std::nullopt;
}

TensorId AddFakeQuant(Builder& builder, TensorId id, int bits, const Levels& levels) {
  Attributes attributes = {{ops::kBits, bits}, {ops::kNarrow, levels.is_signed}};
  if (levels.range) attributes.Set(ops::kRange, Floats{levels.range->min, levels.range->max});
  Graph& graph = builder.graph();
  return builder.Add(ops::kFakeQuant, {id}, attributes,
                     graph.AddTensor({.name = graph[id].name + "/rounded"}));
}

}  // namespace

void InsertFakeQuants(Graph& graph, int bits, const Statistics* statistics) {
  if (bits < 2 || bits > 16) throw Error("fake quantization takes 2 to 16 bits, not {}", bits);
  Editor editor(graph);
  std::map<TensorId, TensorId> rounded;
  std::string unknown;
  editor.ForEach([&](Node& node) {
    if (node.op->rule.weights == QuantizationRule::kNone || node.name.starts_with(kGradientPrefix))
      return;
    for (size_t i = 0; i < 2; ++i) {
      const TensorId id = node.inputs[i];
      if (graph[id].type != DataType::kFloat32 || editor.Producer(id, ops::kFakeQuant) != nullptr)
        continue;
      if (rounded.try_emplace(id, id).second) {
        if (const std::optional<Levels> levels = ChooseLevels(editor, id, statistics)) {
          editor.Insert(node, [&](Builder& builder) {
            rounded[id] = AddFakeQuant(builder, id, bits, *levels);
          });
        } else {
          unknown += fmt::format("{}'{}'", unknown.empty() ? "" : ", ", graph[id].name);
        }
      }
      editor.SetInput(node, i, rounded[id]);
    }
  });
  if (!unknown.empty()) throw Error("calibration samples are needed for the range of {}", unknown);
}

}  // namespace octavo::training
