#include "graph/edit/open_axes.h"

#include <algorithm>
#include <set>

#include "graph/edit/builder.h"
#include "graph/edit/cache.h"
#include "graph/ir/check.h"
#include "graph/lowering/lower.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

bool NamesBatch(const std::string& name) {
  return name.starts_with("batch") || name.starts_with("Batch");
}

// Some exporters give every open axis the same placeholder.
bool IsNameless(const std::string& name) {
  return name.empty() || name == "?" || name == "None" || name == "-1";
}

OpenAxis* FindAxis(std::vector<OpenAxis>& axes, const std::string& name) {
  const auto found = std::ranges::find(axes, name, &OpenAxis::name);
  return found == axes.end() || found->kind == AxisKind::kCount ? nullptr : &*found;
}

void SetBounds(std::vector<OpenAxis>& axes, std::span<const AxisBound> bounds) {
  for (const auto& [name, bound] : bounds) {
    if (OpenAxis* axis = FindAxis(axes, name)) {
      axis->bound = bound;
      continue;
    }
    std::string known;
    for (const OpenAxis& axis : axes) {
      if (axis.kind != AxisKind::kCount)
        known += fmt::format("{}'{}'", known.empty() ? "" : ", ", axis.name);
    }
    throw Error("--dim {}: the model has no such open axis; it has {}", name,
                known.empty() ? "none" : known);
  }
}

// By axis, the extent that an input shape gives it, or 0.
class GivenExtents {
 public:
  explicit GivenExtents(std::span<const OpenAxis> axes) : axes_(axes), extents_(axes.size()) {}

  void Set(size_t axis, int32_t extent) {
    const auto& [name, kind, present, bound] = axes_[axis];
    ThrowIfFailed(CheckExtent({name.c_str(), kind, present, bound}, extent, bound));
    if (extents_[axis] == 0) extents_[axis] = extent;
  }
  int32_t operator[](size_t axis) const { return extents_[axis]; }

 private:
  std::span<const OpenAxis> axes_;
  Ints extents_;
};

bool IsGiven(const Tensor& input, std::span<const InputShape> shapes) {
  return std::ranges::any_of(shapes, [&](const InputShape& shape) {
    return shape.name.empty() || shape.name == input.name;
  });
}

// Replaces each axis by the Dim at its index, in the inputs and in all attributes.
void Substitute(Graph& graph, const Dims& axes) {
  Substitution substitute(axes);
  for (const TensorId id : graph.inputs) {
    Dims dims = graph[id].dims();
    substitute(dims);
    graph[id].SetDims(dims);
  }
  for (Node& node : graph.nodes) {
    node.attributes.Substitute(substitute);
    InferShapes(graph, node);
    if (node.op->family == &ops::kReduceFamily || node.op->family == &ops::kResizeFamily)
      Lower(graph, node);
  }
}

void CheckDecoderShapes(const Graph& graph, const ImportOptions& options) {
  for (const AxisBound& axis : options.bounds) {
    if (!NamesBatch(axis.name)) continue;
    throw Error(
        "--dim {}: a cache has a fixed batch, which --input-shape sets; --context 0 converts "
        "without one",
        axis.name);
  }
  for (const auto& [name, shape] : options.shapes) {
    if (shape.rank() != 2 || graph.inputs.size() != 1) continue;
    const Shape& own = graph[graph.inputs[0]].shape;
    if (shape[0] != own[0]) {
      throw Error("its cache is for a batch of {}; convert its source again for one of {}", own[0],
                  shape[0]);
    }
    if (shape[1] > ContextOf(graph))
      throw Error("{} tokens exceed its context of {}", shape[1], ContextOf(graph));
  }
}

}  // namespace

void DeclareAxes(Graph& graph, std::span<const DeclaredAxes> inputs, const ImportOptions& options) {
  struct Place {
    size_t input;
    int axis;
    size_t open;  // Among `axes`.
  };
  const auto each_declared = [&](const auto& visit) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int axis = 0; axis < std::ssize(inputs[i]); ++axis) {
        if (const std::optional<std::string>& name = inputs[i][axis]) visit(i, axis, *name);
      }
    }
  };
  bool batch_is_named = false;
  each_declared([&](size_t /*input*/, int /*axis*/, const std::string& name) {
    batch_is_named = batch_is_named || NamesBatch(name);
  });
  std::vector<OpenAxis> axes;
  std::vector<Place> places;
  each_declared([&](size_t input, int axis, std::string name) {
    const Tensor& tensor = graph[graph.inputs[input]];
    bool batch = batch_is_named && !IsNameless(name) ? NamesBatch(name)
                                                     : axis == 0 && options.opening.first_is_batch;
    batch = batch && tensor.shape[axis] == 1;
    if (IsNameless(name)) name = batch ? "batch" : fmt::format("{}_{}", tensor.name, axis);
    OpenAxis* open = FindAxis(axes, name);
    if (open == nullptr)
      open = &axes.emplace_back(OpenAxis{name, AxisKind::kLength, tensor.shape[axis]});
    if (batch) open->kind = AxisKind::kBatch;
    places.push_back({input, axis, static_cast<size_t>(open - axes.data())});
  });
  if (axes.size() > kMaxOpenAxes) throw Error("it has more than {} open axes", kMaxOpenAxes);
  SetBounds(axes, options.bounds);
  SetInputShapes(graph, options.shapes);
  GivenExtents given(axes);
  for (const auto& [input, axis, open] : places) {
    const Tensor& tensor = graph[graph.inputs[input]];
    if (IsGiven(tensor, options.shapes)) given.Set(open, tensor.shape[axis]);
  }

  Dims dims;
  for (size_t i = 0; i < axes.size(); ++i) {
    OpenAxis axis = axes[i];
    const bool batch = axis.kind == AxisKind::kBatch;
    bool open = axis.bound > 0;
    if (given[i] > 0) {
      axis.extent = given[i];
    } else {
      open = open || (batch ? options.opening.batch : options.opening.lengths);
      if (options.on_open_axis) options.on_open_axis(axis);
      if (open && !batch && axis.extent == 1) axis.extent = options.opening.length;
      if (axis.bound > 0) axis.extent = std::min(axis.extent, axis.bound);
    }
    dims.push_back(open ? Dim::Axis(static_cast<int>(graph.axes.size()), axis) : axis.extent);
    if (open) graph.axes.push_back(axis);
  }
  for (const auto& [input, axis, open] : places) {
    Tensor& tensor = graph[graph.inputs[input]];
    if (IsGiven(tensor, options.shapes) && tensor.shape[axis] != given[open]) continue;
    Dims shape = tensor.dims();
    shape[axis] = dims[open];
    tensor.SetDims(shape);
    if (axes[open].kind == AxisKind::kBatch && given[open] == 0)
      graph.batch_axes.emplace_back(input, axis);
  }
}

std::vector<int32_t> ExtentsOf(const Graph& graph) {
  Ints extents;
  for (const OpenAxis& axis : graph.axes) extents.push_back(axis.extent);
  return extents;
}

void SetExtents(Graph& graph, std::span<const int32_t> extents) {
  if (std::ranges::equal(extents, ExtentsOf(graph))) return;
  Dims axes;
  for (size_t i = 0; i < graph.axes.size(); ++i) {
    graph.axes[i].extent = extents[i];
    axes.push_back(Dim::Axis(axes.rank(), graph.axes[i]));
  }
  Substitute(graph, axes);
}

void FixAxes(Graph& graph, const std::function<bool(const OpenAxis&)>& chosen) {
  if (std::ranges::none_of(graph.axes, chosen)) return;
  Dims axes;
  for (const OpenAxis& axis : std::exchange(graph.axes, {})) {
    axes.push_back(chosen(axis) ? axis.extent
                                : Dim::Axis(static_cast<int>(graph.axes.size()), axis));
    if (!chosen(axis)) graph.axes.push_back(axis);
  }
  Substitute(graph, axes);
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == &ops::kRequire && !node.attributes.is_open()) {
      node.op = &ops::kReshape;
      node.attributes = {{ops::kShape, graph[node.outputs[0]].dims()}};
    }
    if (!FoldNode(graph, node)) graph.nodes.push_back(std::move(node));
  }
}

Graph FixedAt(Graph graph, std::span<const int32_t> extents) {
  SetExtents(graph, extents);
  graph.axes.clear();
  for (Tensor& tensor : graph.tensors) tensor.open_shape.clear();
  for (Node& node : graph.nodes) node.attributes.Fix();
  return graph;
}

void ApplyShapeOptions(Graph& graph, const ImportOptions& options) {
  if (IsDecoder(graph)) CheckDecoderShapes(graph, options);
  SetBounds(graph.axes, options.bounds);
  Graph resized = graph;
  SetInputShapes(resized, options.shapes);
  GivenExtents given(graph.axes);
  bool only_open = true;  // Or an extent that the file has fixed is to change.
  for (const TensorId id : graph.inputs) {
    const Dims dims = graph[id].dims();
    for (int axis = 0; IsGiven(graph[id], options.shapes) && axis < dims.rank(); ++axis) {
      const int open = dims[axis].AsAxis();
      if (open >= 0) given.Set(open, resized[id].shape[axis]);
      only_open =
          only_open && resized[id].shape[axis] == (open >= 0 ? given[open] : dims[axis].value());
    }
  }
  Ints extents = ExtentsOf(graph);
  std::set<std::string> fixed;
  for (size_t i = 0; i < extents.size(); ++i) {
    const OpenAxis& axis = graph.axes[i];
    if (axis.bound > 0) extents[i] = std::min(extents[i], axis.bound);
    if (given[i] > 0) extents[i] = given[i];
    if (given[i] > 0 && std::ranges::count(options.bounds, axis.name, &AxisBound::name) == 0)
      fixed.insert(axis.name);
  }
  // A decoder of a fixed length scores all its tokens, and so has no open axis left.
  if (!fixed.empty() && IsDecoder(graph) &&
      std::ranges::count(options.bounds, std::string(kScoredAxis), &AxisBound::name) == 0)
    fixed.insert(kScoredAxis);
  SetExtents(graph, extents);
  FixAxes(graph, [&](const OpenAxis& axis) { return fixed.contains(axis.name); });
  if (!only_open) ResizeInputs(graph, options.shapes);
  if (!options.fixed_inputs.empty()) FixInputs(graph, options.fixed_inputs);
  Validate(graph);
}

}  // namespace octavo
