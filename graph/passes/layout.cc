// Passes that rid a graph of transposes, and of the reshapes around 1-D convolutions.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "graph/edit/editor.h"
#include "graph/edit/layer.h"
#include "graph/ir/check.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"

namespace octavo::passes {
namespace {

// Reorders a list that has the same number of values for each axis.
template <typename List>
List Permute(const List& values, const Ints& permutation) {
  List result;
  for (const int32_t axis : permutation) {
    const size_t width = values.size() / permutation.size();
    const auto own = std::span(values).subspan(axis * width, width);
    result.insert(result.end(), own.begin(), own.end());
  }
  return result;
}

// Whether it only shifts axes of extent 1, and so leaves every element where it is.
bool MovesNothing(const Dims& shape, Ints permutation) {
  std::erase_if(permutation, [&](int32_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(permutation);
}

// A tensor as the transpose of another.
struct View {
  TensorId source;
  Ints permutation;
};

// Rebuilds the graph from the front. A node that reads a transpose and can work in any layout reads
// its source instead, and is followed by the transpose, until that meets its inverse or a node that
// needs it. Transposes that lose all their readers are left for RemoveDeadNodes.
class Sinker {
 public:
  explicit Sinker(Graph& graph)
      : graph_(graph), builder_(graph, ""), outputs_(graph.outputs.begin(), graph.outputs.end()) {}

  void Run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      builder_.set_prefix(node.name);
      if (node.op == &ops::kTranspose) {
        Emit(node.name, Compose(node.inputs[0], Read(node, ops::kPermutation)), node.outputs[0]);
      } else if (node.outputs.size() != 1 ||
                 !(node.op == &ops::kReshape ? SinkReshape(node) : Sink(node))) {
        graph_.nodes.push_back(std::move(node));
      }
    }
  }

 private:
  Ints Read(const Node& node, const ListAttribute<int32_t>& spec) const {
    const auto values = GraphNode(graph_, node).get(spec);
    return {values.begin(), values.end()};
  }

  View Compose(TensorId id, const Ints& permutation) const {
    const auto view = views_.find(id);
    if (view == views_.end()) return {id, permutation};
    return {view->second.source, Permute(view->second.permutation, permutation)};
  }

  // An identity leaves a copy, through which later nodes still see its source.
  TensorId Emit(const std::string& name, const View& view, TensorId into) {
    const Dims from = graph_[view.source].dims();
    Node node{
        name, &ops::kTranspose, {view.source}, {into}, {{ops::kPermutation, view.permutation}}};
    if (MovesNothing(from, view.permutation)) {
      node.op = &ops::kReshape;
      node.attributes = {{ops::kShape, Permute(from, view.permutation)}};
    }
    builder_.Append(std::move(node));
    if (!graph_[into].is_constant()) views_[into] = view;
    return into;
  }

  // An operand, broadcast to the rank of `inverse`, in the layout of the source.
  TensorId InSourceLayout(TensorId id, const Ints& inverse) {
    if (graph_[id].dims().elements() == 1 && builder_.rank(id) < std::ssize(inverse)) return id;
    Dims shape = graph_[id].dims();
    while (shape.rank() < std::ssize(inverse)) shape = WithAxis(shape, 0);
    const View view = Compose(builder_.Reshape(id, shape), inverse);
    if (std::ranges::is_sorted(view.permutation)) return view.source;
    const TensorId into = builder_.TemporaryLike(id);
    return Emit(graph_[into].name, view, into);
  }

  // The node writes a new tensor, which takes over the name, and its old one is a view of that.
  void AppendTransposed(Node node, const Ints& permutation) {
    const TensorId old = node.outputs[0];
    const TensorId inner = graph_.AddTensor(graph_[old]);
    graph_[outputs_.contains(old) ? inner : old].name += "/transposed";
    node.outputs[0] = inner;
    builder_.Append(std::move(node));
    Emit(graph_[old].name, {inner, permutation}, old);
  }

  // The permutation of the largest operand that has one, unless more elements would have to be
  // transposed to match it than it has.
  std::optional<Ints> ChooseLayout(std::span<const TensorId> operands, int rank) const {
    const View* chosen = nullptr;
    const auto size = [&](TensorId id) { return graph_[id].shape.elements(); };
    for (const TensorId id : operands) {
      const auto view = views_.find(id);
      if (view == views_.end() || graph_[id].shape.rank() != rank ||
          std::ranges::is_sorted(view->second.permutation))
        continue;
      if (chosen == nullptr || size(id) > size(chosen->source)) chosen = &view->second;
    }
    if (chosen == nullptr) return {};
    int64_t moved = 0;
    for (const TensorId id : operands) {
      if (graph_[id].is_constant()) continue;
      const bool full = graph_[id].shape.rank() == rank;
      const View view = full ? Compose(id, InversePermutation(chosen->permutation)) : View{id, {}};
      if (!full || !MovesNothing(graph_[view.source].dims(), view.permutation)) moved += size(id);
    }
    if (moved >= size(chosen->source)) return {};
    return chosen->permutation;
  }

  // Rewrites the attributes that name axes, and leaves in `permutation` that of the result.
  bool Adapt(Node& node, Ints& permutation) const {
    const Traits traits = node.op->traits;
    if (traits.elementwise) return true;
    if (traits.normalizes_rows) return permutation.back() == std::ssize(permutation) - 1;
    for (const ListAttribute<int32_t>& spec : {ops::kRanges, ops::kRepeats, ops::kAmounts}) {
      if (Read(node, spec).empty()) continue;
      node.attributes.Set(spec,
                          Permute(node.attributes.dims(spec), InversePermutation(permutation)));
      return true;
    }
    const GraphNode view(graph_, node);
    if (!traits.reduces && node.op != &ops::kConcat) return false;
    const bool drops = traits.reduces && !view.get(ops::kKeepDims);
    const bool several = view.has(ops::kAxes);
    Ints axes = several ? Read(node, ops::kAxes) : Ints{view.get(ops::kAxis)};
    for (int32_t& axis : axes) axis = permutation[axis];
    std::ranges::sort(axes);
    node.attributes.Set(several ? AttributeSpec(ops::kAxes) : AttributeSpec(ops::kAxis), axes);
    if (!drops) return true;
    std::erase_if(permutation, [&](int32_t axis) { return std::ranges::count(axes, axis) > 0; });
    for (int32_t& axis : permutation)
      axis -= static_cast<int32_t>(std::ranges::lower_bound(axes, axis) - axes.begin());
    return true;
  }

  bool Sink(Node node) {
    const bool all = node.op->traits.elementwise || node.op == &ops::kConcat;
    const std::span<TensorId> operands(node.inputs.data(), all ? node.inputs.size() : 1);
    const std::optional<Ints> layout =
        ChooseLayout(operands, builder_.rank(all ? node.outputs[0] : node.inputs[0]));
    if (!layout) return false;
    Ints permutation = *layout;
    if (!Adapt(node, permutation)) return false;
    for (TensorId& id : operands) id = InSourceLayout(id, InversePermutation(*layout));
    AppendTransposed(std::move(node), permutation);
    return true;
  }

  // A reshape splits and merges runs of axes. If each run is in order in the source too, it can do
  // the same there.
  bool SinkReshape(Node node) {
    const auto found = views_.find(node.inputs[0]);
    if (found == views_.end()) return false;
    const View view = found->second;
    const Dims from = graph_[node.inputs[0]].dims();
    const Dims to = graph_[node.outputs[0]].dims();
    const Dims source = graph_[view.source].dims();
    if (from == to) {
      Emit(node.name, view, node.outputs[0]);
      return true;
    }
    if (MovesNothing(source, view.permutation)) return false;
    // For each axis of the result, the axis of the source where its run starts.
    Ints places(to.rank(), -1);
    int32_t previous = -1;
    Dim surplus = 1;  // What the run has taken and not yet given out.
    for (int axis = 0, next = 0; axis < to.rank(); ++axis) {
      if (axis > 0) places[axis] = places[axis - 1];
      while (FloorDivide(surplus, to[axis]) * to[axis] != surplus) {
        if (next == from.rank()) return false;  // Open extents that agree only in value.
        const int32_t place = view.permutation[next];
        if (from[next++] == 1) continue;
        if (surplus == 1 && (axis == 0 || places[axis] == places[axis - 1]) &&
            to.elements(0, axis) == from.elements(0, next - 1)) {
          places[axis] = place;
        } else if (place < previous || source.elements(previous + 1, place) != 1) {
          return false;
        }
        surplus = surplus * source[place];
        previous = place;
      }
      surplus = FloorDivide(surplus, to[axis]);
    }
    if (from.elements() != to.elements()) return false;
    Ints order = AxesBetween(0, to.rank());
    std::ranges::sort(order, {}, [&](int32_t axis) { return std::pair(places[axis], axis); });
    node.inputs[0] = view.source;
    node.attributes.Set(ops::kShape, Permute(to, order));
    AppendTransposed(std::move(node), InversePermutation(order));
    return true;
  }

  Graph& graph_;
  Builder builder_;
  std::set<TensorId> outputs_;
  std::map<TensorId, View> views_;
};

// The weights in the order of the transpose's input, or nothing if they are not constant.
TensorId PermuteColumns(Editor& editor, Builder& builder, TensorId filter, const Node& transpose) {
  const Node* dequantize = editor.Producer(filter, ops::kDequantize);
  const TensorId stored = dequantize != nullptr ? dequantize->inputs[0] : filter;
  Tensor weights = editor[stored];  // A copy, since new tensors move the old ones.
  if (!weights.is_constant() || weights.quantization.axis != 0) return kNoTensor;
  const auto permutation = editor.View(transpose).get(ops::kPermutation);
  Shape unfolded = editor[transpose.outputs[0]].shape;
  unfolded[0] = weights.shape[0];
  const TensorId plain = builder.Constant(weights.type, unfolded, weights.data);
  const TensorId moved = builder.Transpose(plain, InversePermutation(permutation));
  const TensorId result = builder.Temporary(weights.type, std::move(weights.quantization));
  return builder.Dequantized(
      builder.Constant(weights.type, weights.shape, editor[moved].data, result));
}

}  // namespace

void SinkTransposes(Graph& graph) {
  Sinker(graph).Run();
  RemoveIdentities(graph);
}

void AbsorbTransposes(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (node.op != &ops::kFullyConnected) return;
    // Flattening and conversions lie between, and neither minds the order of a row.
    Node* reader = &node;
    Node* producer = editor.ExclusiveProducer(node.inputs[0]);
    while (producer != nullptr &&
           (producer->op == &ops::kReshape || producer->op->traits.converts)) {
      reader = producer;
      producer = editor.ExclusiveProducer(producer->inputs[0]);
    }
    if (producer == nullptr || producer->op != &ops::kTranspose || reader->op != &ops::kReshape)
      return;
    const Dims image = graph[producer->outputs[0]].dims();
    if (editor.View(*producer).get(ops::kPermutation)[0] != 0 ||
        image.elements(1, image.rank()) != graph[node.inputs[ops::kFilter]].shape[1])
      return;
    TensorId filter = kNoTensor;
    editor.Insert(node, [&](Builder& builder) {
      filter = PermuteColumns(editor, builder, node.inputs[ops::kFilter], *producer);
    });
    if (filter == kNoTensor) return;
    editor.SetInput(node, ops::kFilter, filter);
    editor.SetInput(*reader, 0, producer->inputs[0]);
  });
}

void SinkReshapes(Graph& graph) {
  Editor editor(graph);
  editor.ForEach([&](Node& node) {
    if (!node.op->traits.arithmetic) return;
    const Node* reshape = editor.ExclusiveProducer(node.inputs[0]);
    if (reshape == nullptr || reshape->op != &ops::kReshape) return;
    const Dims shape = graph[node.outputs[0]].dims();
    const TensorId source = reshape->inputs[0];
    if (shape != graph[node.inputs[0]].dims() || shape.last() != graph[source].dims().last() ||
        shape.rank() >= graph[source].shape.rank())
      return;
    const TensorId other = InputOf(node, ops::kRight);
    if (other != kNoTensor &&
        (!graph[other].is_constant() || graph[other].shape.elements() != graph[other].shape.last()))
      return;
    editor.Insert(node, [&](Builder& builder) {
      Node early = node;
      early.inputs[0] = source;
      builder.Reshape(AppendWithNewOutput(builder, early), shape, node.outputs[0]);
    });
    editor.Remove(node);
  });
}

}  // namespace octavo::passes
