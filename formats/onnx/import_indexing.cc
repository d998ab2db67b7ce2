// Gathers and scatters, and the operators that come down to one or to a comparison of indices.

#include <algorithm>
#include <optional>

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

// True where the position along a new axis, of that depth, is the index.
Value Marks(NodeReader& node, const Value& indices, int axis, const Dim& depth) {
  const Dims shape = WithAxis(indices.dims(), axis, depth);
  const Value places =
      PositionsAlong(node, node.type(indices), shape, ResolveAxis(axis, shape.rank()));
  return indices.Reshape(WithAxis(indices.dims(), axis)).Compare(ops::kEqual, places);
}

// How a scatter combines the updates that go to one element.
struct Reduction {
  const Operator* of_axis;
  const Operator* of_two;
};

std::optional<Reduction> ReadReduction(NodeReader& node) {
  const Reduction reductions[] = {{&ops::kSum, &ops::kAdd},
                                  {&ops::kProduct, &ops::kMul},
                                  {&ops::kReduceMax, &ops::kMaximum},
                                  {&ops::kReduceMin, &ops::kMinimum}};
  const size_t choice = node.Choice("reduction", {"none", "add", "mul", "max", "min"});
  if (choice == 0) return {};
  return reductions[choice - 1];
}

// Our scatters only overwrite, so each element of `x` looks at every update along the axis.
// `places` holds no negative index, and broadcasts to `updates`.
TensorId Accumulate(NodeReader& node, const Reduction& reduction, const Value& x,
                    const Value& places, const Value& updates, int axis) {
  const Value marks = Marks(node, places, axis, x.dims()[axis]);
  const bool is_extreme = reduction.of_two == &ops::kMaximum || reduction.of_two == &ops::kMinimum;
  const Value neutral = is_extreme ? x.Reshape(WithAxis(x.dims(), axis + 1))
                                   : x.Like(reduction.of_two == &ops::kMul ? 1 : 0);
  const Value terms = updates.Reshape(WithAxis(updates.dims(), axis)).Where(marks, neutral);
  return x.Apply(*reduction.of_two, Reduce(node, *reduction.of_axis, terms, {axis + 1}, false));
}

void TranslateScatterElements(NodeReader& node) {
  const Value x(node, node.Input(0));
  const Value indices(node, node.Input(1));
  const Value updates(node, node.Input(2));
  const std::optional<Reduction> reduction = ReadReduction(node);
  if (!reduction)
    return node.SetOutput(
        node.Add(ops::kScatterElements, {x, indices, updates}, AlongAxis(node, x)));
  const int axis = ResolveAxis(node.Int("axis", 0), node.rank(x));
  if (indices.dims().values() != updates.dims().values() ||
      WithoutAxis(updates.dims(), axis).values() != WithoutAxis(x.dims(), axis).values())
    throw Error("a reduction is not supported unless its operands differ only along its axis");
  // A gather counts a negative index from the end, and fails on one that is out of range.
  const Value places = FlatPositions(node, {x.dims()[axis]}).Apply(ops::kGather, indices);
  node.SetOutput(Accumulate(node, *reduction, x, places, updates, axis));
}

void TranslateScatterNd(NodeReader& node) {
  const Value x(node, node.Input(0));
  const Value indices(node, node.Input(1));
  const Value updates(node, node.Input(2));
  const std::optional<Reduction> reduction = ReadReduction(node);
  if (!reduction) return node.SetOutput(node.Add(ops::kScatterNd, {x, indices, updates}));
  const Dims shape = x.dims();
  const int addressed = ResolveAxis(indices.dims().last().fixed() - 1, shape.rank()) + 1;
  const Value places = FlatPositions(node, {shape.begin(), shape.begin() + addressed})
                           .Apply(ops::kGatherNd, indices)
                           .Along(0, 2);
  const Dim slice = shape.elements(addressed, shape.rank());
  const TensorId rows =
      Accumulate(node, *reduction, x.Reshape({shape.elements(0, addressed), slice}), places,
                 updates.Reshape({places.dims()[0], slice}), 0);
  node.SetOutput(node.Reshape(rows, shape));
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
