#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/edit/budget.h"
#include "graph/edit/editor.h"
#include "graph/ir/values.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "support/hash.h"

namespace octavo::passes {
namespace {

bool TouchesState(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](TensorId id) {
    return id != kNoTensor && graph[id].kind == TensorKind::kState;
  });
}

bool IsIdentity(const Graph& graph, const Node& own) {
  const GraphNode node(graph, own);
  const Operator* op = own.op;
  if (node.output_count() != 1 || graph[own.inputs[0]].dims() != graph[own.outputs[0]].dims() ||
      !ops::CheckSameCodes(node.input(0), node.output(0)).ok()) {
    return false;
  }
  if (op == &ops::kTranspose) return std::ranges::is_sorted(node.get(ops::kPermutation));
  if (op == &ops::kSlice) {
    const Dims dims = graph[own.inputs[0]].dims();
    for (int axis = 0; axis < dims.rank(); ++axis) {
      if (dims[axis] != 1 && node.get(ops::kRanges)[3 * axis + 2] != 1) return false;
    }
    return true;
  }
  if (op == &ops::kClip) return !node.has(ops::kClamp) && !node.output(0).is_quantized();
  return op->traits.moves_data || op == &ops::kPad || op == &ops::kCast;
}

bool SameFormat(const Tensor& a, const Tensor& b) {
  return a.type == b.type && a.dims() == b.dims() && a.quantization == b.quantization &&
         a.trained_range == b.trained_range;
}

void MergeConstants(Editor& editor) {
  std::unordered_multimap<size_t, TensorId> seen;
  for (size_t i = 0; i < editor.graph().tensors.size(); ++i) {
    const TensorId id{static_cast<int32_t>(i)};
    const Tensor& tensor = editor[id];
    if (!tensor.is_constant() || !tensor.data || editor.Readers(id).empty()) continue;
    const size_t hash =
        Hash(*tensor.data) +
        std::hash<float>()(tensor.quantization.empty() ? 0 : tensor.quantization.scales[0]);
    const auto [begin, end] = seen.equal_range(hash);
    const auto same = std::find_if(begin, end, [&](const auto& entry) {
      const Tensor& other = editor[entry.second];
      return SameFormat(tensor, other) && std::ranges::equal(*tensor.data, *other.data);
    });
    if (same == end) {
      seen.emplace(hash, id);
    } else {
      editor.ReplaceReads(id, same->second);
    }
  }
}

}  // namespace

void FoldConstants(Graph& graph) {
  uint64_t made = 0;
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (made > Budget::kAllowance) return;  // The rest is computed at run time.
    if (node.op == &ops::kDequantize && graph[node.inputs[0]].is_constant()) {
      const TensorView codes = graph.View(node.inputs[0]);
      graph[node.outputs[0]].data = MakeData(ToReal(codes, codes.data));
      graph[node.outputs[0]].kind = TensorKind::kConstant;
    } else if (!FoldNode(graph, node)) {
      return;
    }
    for (const TensorId id : node.outputs) made += graph[id].data->size();
    editor.Remove(node);
  });
}

void TakeKnownBranches(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op == &ops::kBranch && graph[node.inputs[0]].is_constant()) {
      const bool holds = graph[node.inputs[0]].values<uint8_t>()[0] != 0;
      editor.Bypass(node, node.inputs[holds ? ops::kIfTrue : ops::kIfFalse]);
    } else if (node.op != &ops::kDequantize && FoldNode(graph, node)) {
      editor.Remove(node);
    }
  });
}

void RemoveIdentities(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (TouchesState(graph, node)) return;  // Reading state makes a copy that must stay.
    const Node* before = editor.Producer(node.inputs[0], ops::kReshape);
    if (node.op == &ops::kReshape && before != nullptr && !TouchesState(graph, *before) &&
        !graph[node.inputs[0]].trained_range) {
      editor.SetInput(node, 0, before->inputs[0]);
    }
    if (IsIdentity(graph, node) && !graph[node.outputs[0]].trained_range) {
      editor.Bypass(node, node.inputs[0]);
    }
  });
}

void MergeDuplicates(Graph& graph) {
  Editor editor(graph);
  MergeConstants(editor);
  std::map<std::pair<std::string_view, std::vector<TensorId>>, std::vector<const Node*>> seen;
  editor.ForEach([&](Node& node) {
    if (TouchesState(graph, node)) return;
    std::vector<const Node*>& candidates = seen[{node.op->name, node.inputs}];
    const auto same = std::ranges::find_if(candidates, [&](const Node* other) {
      return other->attributes == node.attributes &&
             std::ranges::equal(node.outputs, other->outputs, [&](TensorId a, TensorId b) {
               return SameFormat(graph[a], graph[b]);
             });
    });
    if (same == candidates.end() ||
        std::ranges::any_of(node.outputs, [&](TensorId id) { return editor.IsOutput(id); })) {
      candidates.push_back(&node);
      return;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i)
      editor.ReplaceReads(node.outputs[i], (*same)->outputs[i]);
    editor.Remove(node);
  });
}

void RemoveDeadNodes(Graph& graph) {
  Editor editor(graph);
  editor.ForEachBackward([&](Node& node) {
    if (!node.op->family->writes_state &&
        std::ranges::all_of(node.outputs, [&](TensorId id) { return editor.IsUnused(id); })) {
      editor.Remove(node);
    }
  });
}

}  // namespace octavo::passes
