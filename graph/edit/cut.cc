#include "graph/edit/cut.h"

#include <algorithm>
#include <set>

#include "graph/edit/cache.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "graph/ir/metadata.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

bool Exists(const Wiring& wiring, int32_t tensor) {
  return tensor >= 0 && tensor < std::ssize(wiring.tensors);
}

[[noreturn]] void ThrowNoSuchTensor(const Wiring& wiring, const std::string& name) {
  const auto step = std::ranges::find(wiring.steps, name, &Wiring::Step::name);
  if (step != wiring.steps.end() && !step->reads.empty() && !step->writes.empty() &&
      Exists(wiring, step->reads[0]) && Exists(wiring, step->writes[0])) {
    throw Error("'{}' is a node and no tensor; it reads '{}' and writes '{}'", name,
                wiring.tensors[step->reads[0]], wiring.tensors[step->writes[0]]);
  }
  if (wiring.tensors.empty()) throw Error("the model has no tensors");
  const std::vector<std::string_view> names(wiring.tensors.begin(), wiring.tensors.end());
  throw Error("the model has no tensor '{}'; the nearest is '{}'", name, Nearest(name, names));
}

Ints FindTensors(const Wiring& wiring, const std::vector<std::string>& names) {
  Ints found;
  for (const std::string& name : names) {
    const auto count = name.empty() ? 0 : std::ranges::count(wiring.tensors, name);
    if (count == 0) ThrowNoSuchTensor(wiring, name);
    if (count > 1) throw Error("{} tensors are named '{}'", count, name);
    if (std::ranges::count(names, name) > 1) throw Error("'{}' is given twice", name);
    found.push_back(
        static_cast<int32_t>(std::ranges::find(wiring.tensors, name) - wiring.tensors.begin()));
  }
  return found;
}

Wiring WiringOf(const Graph& graph) {
  Wiring wiring{{}, {}, IndicesOf(graph.inputs), IndicesOf(graph.outputs)};
  for (const Tensor& tensor : graph.tensors) wiring.tensors.push_back(tensor.name);
  for (const Node& node : graph.nodes) {
    std::vector<TensorId> writes = node.outputs;
    const auto state = std::ranges::find_if(node.inputs, [&](TensorId id) {
      return id != kNoTensor && graph[id].kind == TensorKind::kState;
    });
    if (node.op->family->writes_state) writes.push_back(*state);
    wiring.steps.push_back({node.name, IndicesOf(node.inputs), IndicesOf(writes)});
  }
  return wiring;
}

// A bit for each open axis that the tensors' shapes depend on.
uint64_t AxesOf(const Graph& graph, std::span<const TensorId> ids) {
  uint64_t axes = 0;
  for (const TensorId id : ids) {
    for (const Dim& dim : graph[id].open_shape) axes |= dim.axes();
  }
  return axes;
}

// An input's extent is a number or an axis that the caller sets, so any other gets a new axis.
void GiveInputsOwnAxes(Graph& graph) {
  std::vector<std::pair<Dim, Dim>> replaced;
  for (const TensorId id : graph.inputs) {
    Dims dims = graph[id].dims();
    for (int i = 0; i < dims.rank(); ++i) {
      const int axis = dims[i].AsAxis();
      if (!dims[i].is_open() || (axis >= 0 && graph.axes[axis].kind != AxisKind::kCount)) continue;
      auto known = std::ranges::find(replaced, dims[i], &std::pair<Dim, Dim>::first);
      if (known == replaced.end()) {
        if (graph.axes.size() == kMaxOpenAxes)
          throw Error("it has more than {} open axes", kMaxOpenAxes);
        const OpenAxis own{fmt::format("{}_{}", graph[id].name, i), AxisKind::kLength,
                           graph[id].shape[i]};
        known = replaced.emplace(known, dims[i], Dim::Axis(std::ssize(graph.axes), own));
        graph.axes.push_back(own);
      }
      dims[i] = known->second;
    }
    graph[id].SetDims(dims);
  }
}

// Removes the axes that nothing in the part sets.
void DropLostAxes(Graph& graph) {
  uint64_t set = AxesOf(graph, graph.inputs);
  uint64_t counted = 0;
  for (const Node& node : graph.nodes) counted |= AxesOf(graph, node.outputs);
  std::set<std::string> lost;
  Dims axes;
  for (const OpenAxis& axis : graph.axes) {
    const uint64_t bit = uint64_t{1} << axes.rank();
    if (axis.kind == AxisKind::kCount) set |= counted & bit;
    if ((set & bit) == 0) lost.insert(axis.name);
    axes.push_back((set & bit) == 0 ? axis.extent : Dim::Axis(axes.rank(), axis));
  }
  Substitution substitute(axes);
  for (Node& node : graph.nodes) {
    Attributes without = node.attributes;
    without.Substitute(substitute);
    if (without != node.attributes) {
      throw Error(ErrorKind::kOpenShape,
                  "{} follows an open axis of an input that is cut off; cut the source model, or "
                  "convert this one with --input-shape first",
                  Describe(node));
    }
    InferShapes(graph, node);
  }
  FixAxes(graph, [&](const OpenAxis& axis) { return lost.contains(axis.name); });
}

}  // namespace

Cut ParseCut(std::span<const std::string> inputs, std::span<const std::string> outputs) {
  const auto names = [](std::span<const std::string> lists) {
    std::vector<std::string> found;
    for (const std::string& list : lists) {
      for (const std::string_view name : Split(list, ',')) found.emplace_back(name);
    }
    return found;
  };
  return {names(inputs), names(outputs)};
}

Part FindPart(const Wiring& wiring, const Cut& cut) {
  Part part{{},
            WithContext("--inputs", [&] { return FindTensors(wiring, cut.inputs); }),
            WithContext("--outputs", [&] { return FindTensors(wiring, cut.outputs); })};
  if (part.outputs.empty()) part.outputs = wiring.outputs;
  const std::set<int32_t> given(part.inputs.begin(), part.inputs.end());
  std::multimap<int32_t, size_t> writers;
  for (size_t step = 0; step < wiring.steps.size(); ++step) {
    for (const int32_t tensor : wiring.steps[step].writes) writers.emplace(tensor, step);
  }

  std::set<int32_t> needed;
  std::set<size_t> steps;
  for (Ints waiting = part.outputs; !waiting.empty();) {
    const int32_t tensor = waiting.back();
    waiting.pop_back();
    if (!Exists(wiring, tensor) || !needed.insert(tensor).second || given.contains(tensor))
      continue;
    for (auto [at, end] = writers.equal_range(tensor); at != end; ++at) {
      if (!steps.insert(at->second).second) continue;
      const Wiring::Step& step = wiring.steps[at->second];
      for (const int32_t written : step.writes) {
        if (!given.contains(written)) continue;
        throw Error("--inputs: the node that writes '{}' is still needed for '{}'; name that too",
                    wiring.tensors[written], wiring.tensors[tensor]);
      }
      waiting.insert(waiting.end(), step.reads.begin(), step.reads.end());
    }
  }
  part.steps.assign(steps.begin(), steps.end());

  for (const int32_t tensor : part.inputs) {
    if (std::ranges::count(wiring.inputs, tensor) > 0) continue;
    if (!writers.contains(tensor))
      throw Error("--inputs: '{}' is stored in the model, not computed", wiring.tensors[tensor]);
    if (!needed.contains(tensor))
      throw Error("--inputs: no output depends on '{}'", wiring.tensors[tensor]);
  }
  for (const int32_t tensor : wiring.inputs) {
    if (needed.contains(tensor) && !given.contains(tensor)) part.inputs.push_back(tensor);
  }
  part.same_inputs = part.inputs == wiring.inputs;
  part.same_outputs = part.outputs == wiring.outputs;
  return part;
}

void DropStaleMetadata(Graph& graph, const Part& part) {
  if (part.same_inputs && part.same_outputs) return;
  std::erase_if(graph.metadata, [&](const auto& entry) {
    return entry.first != kRecipeMetadataKey && entry.first != kSignatureKey &&
           !entry.first.starts_with(kInputPreprocessingPrefix) &&
           (entry.first != kPreprocessingKey || !part.same_inputs);
  });
  if (const auto signature = graph.metadata.find(kSignatureKey);
      signature != graph.metadata.end()) {
    const std::string key = signature->second.substr(0, signature->second.find('\0'));
    signature->second = key + std::string(1 + graph.inputs.size() + graph.outputs.size(), '\0');
  }
}

void DropIdleInputs(Graph& graph, const Cut& cut) {
  if (cut.inputs.empty()) return;
  std::set<TensorId> read(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  for (const TensorId id : std::vector(graph.inputs)) {
    std::vector<TensorId> others = graph.inputs;
    std::erase(others, id);
    const bool sets_an_axis = AxesOf(graph, others) != AxesOf(graph, graph.inputs);
    if (!read.contains(id) && !sets_an_axis && std::ranges::count(cut.inputs, graph[id].name) == 0)
      RemoveInput(graph, id);
  }
}

void CutGraph(Graph& graph, const Cut& cut) {
  const Part part = FindPart(WiringOf(graph), cut);
  if (part.same_inputs && part.same_outputs) return;
  if (IsDecoder(graph)) throw Error("a decoder with a cache cannot be cut; cut its source");
  const auto ids = [](const Ints& indices) {
    std::vector<TensorId> found;
    for (const int32_t index : indices) found.push_back(static_cast<TensorId>(index));
    return found;
  };
  std::vector<Node> all = std::exchange(graph.nodes, {});
  for (const size_t step : part.steps) graph.nodes.push_back(std::move(all[step]));
  graph.inputs = ids(part.inputs);
  graph.outputs = ids(part.outputs);
  graph.batch_axes.clear();
  DropStaleMetadata(graph, part);
  GiveInputsOwnAxes(graph);
  DropLostAxes(graph);
  Validate(graph);
}

}  // namespace octavo
