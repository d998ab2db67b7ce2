#include "formats/tflite/spell_out.h"

#include <algorithm>
#include <set>

#include "formats/tflite/retype.h"
#include "formats/tflite/spell_layers.h"
#include "formats/tflite/write_nodes.h"
#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/edit/widen.h"
#include "graph/ir/check.h"
#include "graph/ir/format.h"
#include "graph/ir/values.h"
#include "graph/passes/passes.h"
#include "graph/passes/quantized_nodes.h"
#include "graph/recurrent/expand.h"
#include "runtime/ops/all.h"
#include "runtime/ops/round_once.h"
#include "support/error.h"

namespace octavo {
namespace {

bool IsQuantized(const Graph& graph, TensorId id) {
  return id != kNoTensor && !graph[id].quantization.empty();
}

bool RoundsAsOnnx(const Graph& graph, const Node& node) {
  return GraphNode(graph, node).get(ops::kRoundOnce);
}

void RoundAsTflite(Editor& /*editor*/, Builder& builder, const Node& node,
                   TfliteRuntime /*runtime*/) {
  Node theirs = node;
  theirs.attributes.Erase(ops::kRoundOnce);
  builder.Append(std::move(theirs));
}

bool IsIntegerRecurrent(const Graph& graph, const Node& node) {
  return IsRecurrent(node) && IsQuantized(graph, node.inputs[0]) && !HasOpenSteps(graph, node) &&
         AreConstant(graph, std::span(node.inputs).subspan(ops::kInputWeights));
}

void Unroll(Editor& /*editor*/, Builder& builder, const Node& node, TfliteRuntime /*runtime*/) {
  AppendIntegerSteps(builder, node);
}

// Arithmetic from int8 to int16, or back.
bool ChangesType(const Graph& graph, const Node& node) {
  const auto is_codes = [&](TensorId id) {
    return IsQuantized(graph, id) && IsCodeType(graph[id].type);
  };
  return (IsLayer(node) || node.op->family == &ops::kBinaryFamily) && is_codes(node.inputs[0]) &&
         is_codes(node.outputs[0]) && graph[node.inputs[0]].type != graph[node.outputs[0]].type;
}

void ComputeInInt16(Editor& /*editor*/, Builder& builder, const Node& node,
                    TfliteRuntime /*runtime*/) {
  Node wide = node;
  wide.inputs[0] = AsInt16(builder, node.inputs[0]);
  if (!IsLayer(node)) wide.inputs[ops::kRight] = AsInt16(builder, node.inputs[ops::kRight]);
  wide.outputs[0] = Int16Twin(builder, node.outputs[0]);
  builder.Append(wide);
  if (wide.outputs[0] != node.outputs[0])
    builder.Add(ops::kRequantize, wide.outputs, {}, node.outputs[0]);
}

// A layer in float would be a loss that nobody has asked for, and a cast reads the codes
// themselves.
bool MayRunInFloat(const Graph& graph, const Node& node) {
  return node.op->family->macs == nullptr && !node.op->traits.converts && node.op != &ops::kCast &&
         std::ranges::any_of(node.inputs, [&](TensorId id) { return IsQuantized(graph, id); });
}

void ComputeInFloat(Editor& /*editor*/, Builder& builder, const Node& node,
                    TfliteRuntime /*runtime*/) {
  Graph& graph = builder.graph();
  Node real = node;
  for (TensorId& id : real.inputs) {
    if (!IsQuantized(graph, id)) continue;
    id = graph[id].is_constant()
             ? builder.Constant(Shape(graph[id].shape), ToReal(graph.View(id), *graph[id].data))
             : builder.Dequantized(id);
  }
  // A quotient by zero saturates, and 0 / 0 is 0. This leaves every other divisor as it is.
  if (node.op == &ops::kDiv) {
    TensorId& divisor = real.inputs[ops::kRight];
    const float nudge = 0x1p-40F * graph[node.inputs[ops::kRight]].quantization.scales[0];
    divisor = builder.Add(ops::kAdd, {divisor, builder.Scalar(divisor, nudge)});
  }
  // Their QUANTIZE wraps around where a value is too large for int32.
  for (const TensorId id : node.outputs) {
    if (IsQuantized(graph, id) && CanClamp(*node.op))
      AddClamp(graph, real, Format::Of(graph[id]).range());
  }
  AppendWithFloatResults(builder, std::move(real));
}

struct Remedy {
  bool (*applies)(const Graph& graph, const Node& node);
  void (*append)(Editor& editor, Builder& builder, const Node& node, TfliteRuntime runtime);
};

// Each is tried on what those before it have made.
constexpr Remedy kRemedies[] = {{RoundsAsOnnx, RoundAsTflite},
                                {IsIntegerRecurrent, Unroll},
                                {ChangesType, ComputeInInt16},
                                {tflite::IsIntegerLayer, tflite::AppendPlainLayer},
                                {MayRunInFloat, ComputeInFloat}};

// The first results of the nodes that only lack a kernel.
std::set<TensorId> FindLacking(const Graph& graph, TfliteRuntime runtime) {
  std::set<TensorId> results;
  for (const auto& [node, error] : tflite::FindRefusals(graph, runtime)) {
    if (error.kind() == ErrorKind::kUnsupported && !node.outputs.empty())
      results.insert(node.outputs[0]);
  }
  return results;
}

class Speller {
 public:
  Speller(Graph& graph, TfliteRuntime runtime) : graph_(graph), runtime_(runtime) {}

  std::vector<SpelledNode> Run() {
    const std::vector<Node> fused = passes::FuseInexactNodes(graph_);
    lacking_ = FindLacking(graph_, runtime_);
    if (lacking_.empty() && fused.empty()) return {};
    for (Node& node : graph_.nodes) node.frozen = false;
    if (runtime_ == TfliteRuntime::kMicro) {
      if (tflite::NarrowIndices(graph_)) lacking_ = FindLacking(graph_, runtime_);
      RemoveUnsignedCodes();
    }
    for (const Remedy& remedy : kRemedies) {
      if (Apply(remedy)) lacking_ = FindLacking(graph_, runtime_);
    }
    for (const Node& node : fused) {
      if (std::ranges::count(spelled_, node.name, &SpelledNode::name) == 0)
        spelled_.push_back({node.name, node.op->name});
    }
    passes::RemoveDeadNodes(graph_);
    MakeNamesUnique(graph_);
    Validate(graph_);
    return spelled_;
  }

 private:
  bool Lacks(const Node& node) const {
    return !node.outputs.empty() && lacking_.contains(node.outputs[0]);
  }

  // The entry of the first graph's node that this one is, or is a part of.
  size_t Record(const Node& node) {
    const auto [origin, added] = origins_.try_emplace(node.outputs[0], spelled_.size());
    if (added) spelled_.push_back({node.name, node.op->name});
    return origin->second;
  }

  void RemoveUnsignedCodes() {
    for (const Node& node : graph_.nodes) {
      if (Lacks(node) && (tflite::IsUnsigned(graph_, node.inputs[0]) ||
                          tflite::IsUnsigned(graph_, node.outputs[0])))
        Record(node);
    }
    if (spelled_.empty()) return;
    tflite::UseSignedCodes(graph_);
    lacking_ = FindLacking(graph_, runtime_);
  }

  bool Apply(const Remedy& remedy) {
    bool changed = false;
    Editor editor(graph_);
    editor.ForEach([&](Node& node) {
      if (!Lacks(node) || !remedy.applies(graph_, node)) return;
      const size_t origin = Record(node);
      spelled_[origin].in_float |= remedy.append == ComputeInFloat;
      editor.Replace(node, [&](Builder& builder) {
        WithContext(Describe(node), [&] { remedy.append(editor, builder, node, runtime_); });
        for (const Node& part : graph_.nodes) origins_[part.outputs[0]] = origin;
      });
      changed = true;
    });
    return changed;
  }

  Graph& graph_;
  TfliteRuntime runtime_;
  std::set<TensorId> lacking_;
  std::vector<SpelledNode> spelled_;
  std::map<TensorId, size_t> origins_;  // By a node's first result, an index into `spelled_`.
};

}  // namespace

std::vector<SpelledNode> SpellOut(Graph& graph, TfliteRuntime runtime) {
  return Speller(graph, runtime).Run();
}

}  // namespace octavo
