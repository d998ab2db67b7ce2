// Gathers and scatters, and the operators that come down to one or to a comparison of indices.

#include <algorithm>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

void TranslateGather(NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId indices = node.Input(1);
  const int axis = ResolveAxis(node.Int("axis", 0), node.rank(x));
  if (!node.graph()[indices].is_constant() || node.rank(indices) != 0) {
    return node.SetOutput(node.Add(ops::kGather, {x, indices}, {{ops::kAxis, axis}}));
  }
  // PyTorch's x[:, 3], which as a slice need not be checked at run time.
  const Dim extent = node.dims(x)[axis];
  const int32_t index = node.Integers(indices, "index")[0];
  if (index < -extent.value() || index >= extent.value())
    throw Error("index {} is outside an axis of {}", index, extent.value());
  const Dim first = index < 0 && !extent.is_open() ? extent + index : index;
  const TensorId picked = node.Slice(x, axis, first, first == -1 ? INT32_MAX : first + 1);
  node.SetOutput(node.Reshape(picked, WithoutAxis(node.dims(x), axis)));
}

Attributes AlongAxis(NodeReader& node, TensorId x) {
  return {{ops::kAxis, ResolveAxis(node.Int("axis", 0), node.rank(x))}};
}

void TranslateGatherElements(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(node.Add(ops::kGatherElements, {x, node.Input(1)}, AlongAxis(node, x)));
}

void TranslateGatherNd(NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId indices = node.Input(1);
  const int batches = ResolveAxis(node.Int("batch_dims", 0), node.rank(indices));
  // Each row of indices gets its own place along the shared axes in front.
  Dims shape = node.dims(indices);
  shape.back() = 1;
  std::vector<TensorId> columns;
  for (int axis = 0; axis < batches; ++axis)
    columns.push_back(
        node.BroadcastTo(PositionsAlong(node, node.type(indices), shape, axis), shape));
  columns.push_back(indices);
  node.SetOutput(node.Add(ops::kGatherNd, {x, node.Concat(columns, -1)}));
}

void TranslateScatterElements(NodeReader& node) {
  node.Choice("reduction", {"none"});
  const TensorId x = node.Input(0);
  node.SetOutput(
      node.Add(ops::kScatterElements, {x, node.Input(1), node.Input(2)}, AlongAxis(node, x)));
}

void TranslateScatterNd(NodeReader& node) {
  node.Choice("reduction", {"none"});
  node.SetOutput(node.Add(ops::kScatterNd, {node.Input(0), node.Input(1), node.Input(2)}));
}

// Writes new steps into a cache of keys or values, each sample from its own position on.
void TranslateTensorScatter(NodeReader& node) {
  const TensorId cache = node.Input(0);
  const TensorId update = node.Input(1);
  const Dims shape = node.dims(update);
  const int axis = ResolveAxis(node.Int("axis", -2), std::min(shape.rank(), node.rank(cache)));
  Value places = PositionsAlong(node, DataType::kInt64, shape, axis);
  if (const TensorId first = node.OptionalInput(2); first != kNoTensor)
    places = places + places.Like(first).Along(0, shape.rank());
  if (node.Choice("mode", {"linear", "circular"}) == 1)
    places = places.Apply(ops::kFloorMod, node.dims(cache)[axis]);
  node.SetOutput(node.Add(ops::kScatterElements, {cache, node.BroadcastTo(places, shape), update},
                          {{ops::kAxis, axis}}));
}

void TranslateReverseSequence(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Dims shape = node.dims(x);
  const int time = ResolveAxis(node.Int("time_axis", 0), shape.rank());
  const Value steps = PositionsAlong(node, DataType::kInt64, shape, time);
  const Value lengths = steps.Like(node.Input(1)).Along(node.Int("batch_axis", 1), shape.rank());
  const Value places = (lengths - 1 - steps).Where(steps.Below(lengths), steps);
  node.SetOutput(
      node.Add(ops::kGatherElements, {x, node.BroadcastTo(places, shape)}, {{ops::kAxis, time}}));
}

// True where the position along a new axis, of that depth, is the index.
Value Marks(NodeReader& node, const Value& indices, int axis, const Dim& depth) {
  const Dims shape = WithAxis(indices.dims(), axis, depth);
  const Value places =
      PositionsAlong(node, node.type(indices), shape, ResolveAxis(axis, shape.rank()));
  return indices.Reshape(WithAxis(indices.dims(), axis)).Compare(ops::kEqual, places);
}

void TranslateOneHot(NodeReader& node) {
  Value indices = Value(node, node.Input(0)).Cast(DataType::kInt64);
  const Dims depth = node.Values(node.Cast(node.Input(1), DataType::kInt64), "depth");
  const Value values(node, node.Input(2));
  if (depth.size() != 1 || depth[0].value() < 1 || values.dims() != Dims{2})
    throw Error("it needs one positive depth, and two values");
  indices = (indices + depth[0]).Where(indices.Below(0), indices);
  const Value marks = Marks(node, indices, node.Int("axis", -1), depth[0]);
  const Value off = values.At(0, 0);
  node.SetOutput(values.At(0, 1).Where(marks, off));
}

void TranslateHardmax(NodeReader& node) {
  const Value x(node, node.Input(0));
  Dims shape = x.dims();
  int axis = ResolveAxis(node.Int("axis", node.opset() < 13 ? 1 : -1), shape.rank());
  if (node.opset() < 13) {  // All the axes from that one on are a single row.
    shape = {shape.elements(0, axis), shape.elements(axis, shape.rank())};
    axis = 1;
  }
  const TensorId best = node.Add(ops::kArgMax, {x.Reshape(shape)}, {{ops::kAxis, axis}},
                                 node.Temporary(DataType::kInt32));
  node.SetOutput(Marks(node, x.Like(best), axis, shape[axis]).Cast(node.type(x)).Reshape(x.dims()));
}

}  // namespace

Translators IndexingTranslators() {
  return {
      {"Gather", TranslateGather, kTakesCodes},
      {"GatherElements", TranslateGatherElements, kTakesCodes},
      {"GatherND", TranslateGatherNd, kTakesCodes},
      {"Hardmax", TranslateHardmax},
      {"OneHot", TranslateOneHot},
      {"ReverseSequence", TranslateReverseSequence},
      {"Scatter", TranslateScatterElements},
      {"ScatterElements", TranslateScatterElements},
      {"ScatterND", TranslateScatterNd},
      {"TensorScatter", TranslateTensorScatter},
  };
}

}  // namespace octavo::onnx
