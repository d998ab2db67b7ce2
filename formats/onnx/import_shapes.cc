// Reshapes, constants, and tensors made from shapes.

#include <algorithm>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

std::string Describe(const NodeReader& node, const Dims& shape) {
  return ToString(shape, node.graph().axes);
}

void TranslateReshape(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Dims from = node.dims(x);
  Dims shape = node.Values(node.Input(1), "shape");
  const bool literal_zeros = node.Int("allowzero", 0) != 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0 && !literal_zeros) shape[axis] = from[ResolveAxis(axis, from.rank())];
    if (shape[axis] == -1 && node.is_empty(x)) shape[axis] = 0;
    if (shape[axis].value() < -1) throw Error("cannot reshape to {}", Describe(node, shape));
  }
  if (node.is_empty(x) && ToShape(shape.values()).elements() != 0)
    throw Error("cannot reshape {} to {}", Describe(node, from), Describe(node, shape));
  node.SetOutput(node.Reshape(x, shape));
}

void TranslateFlatten(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Dims shape = node.dims(x);
  int axis = node.Int("axis", 1);
  if (axis != shape.rank()) axis = ResolveAxis(axis, shape.rank());
  node.SetOutput(node.Reshape(x, {shape.elements(0, axis), shape.elements(axis, shape.rank())}));
}

// Without a list it takes the axes of extent 1, and an open one counts as longer.
void TranslateSqueeze(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Dims from = node.dims(x);
  const Ints axes = ResolveAxes(node.IntListOrInput("axes", 1), from.rank());
  Dims shape;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (axes.empty() && from[axis].is_open() && from[axis].value() == 1)
      throw Error(ErrorKind::kOpenShape, "its rank would depend on an open axis");
    if (axes.empty() ? from[axis] != 1 : std::ranges::count(axes, axis) == 0) {
      shape.push_back(from[axis]);
    } else if (from[axis].value() != 1) {
      throw Error("cannot squeeze axis {} of {}", axis, Describe(node, from));
    }
  }
  node.SetOutput(node.Reshape(x, shape));
}

void TranslateUnsqueeze(NodeReader& node) {
  const TensorId x = node.Input(0);
  Dims shape = node.dims(x);
  const Ints axes = node.IntListOrInput("axes", 1);
  for (const int axis : ResolveAxes(axes, shape.rank() + static_cast<int>(axes.size())))
    shape = WithAxis(shape, axis);
  node.SetOutput(node.Reshape(x, shape));
}

void TranslateDropout(NodeReader& node) {
  node.Ignore("ratio");
  node.Ignore("seed");
  node.OptionalInput(1);
  const TensorId training = node.OptionalInput(2);
  if (training != kNoTensor && node.Numbers(training, "training_mode") != std::vector<double>{0}) {
    throw Error("training_mode is not supported");
  }
  node.SetOutput(node.Input(0));
  if (!node.HasOutput(1)) return;
  const TensorId kept = node.Temporary(node.opset() < 10 ? DataType::kFloat32 : DataType::kBool);
  node.SetOutput(node.BroadcastTo(node.Scalar(kept, 1), node.dims(node.Input(0))), 1);
}

void TranslateEyeLike(NodeReader& node) {
  const TensorId x = node.Input(0);
  ThrowIfFailed(ops::CheckRank("input", node.graph().View(x), 2));
  const Value rows = PositionsAlong(node, DataType::kInt64, node.dims(x), 0);
  const Value columns = PositionsAlong(node, DataType::kInt64, node.dims(x), 1);
  const DataType type =
      node.Has("dtype") ? ElementType::Of(node.Int("dtype")).Computed() : node.type(x);
  node.SetOutput((rows + node.Int("k", 0)).Compare(ops::kEqual, columns).Cast(type));
}

void TranslateShape(NodeReader& node) {
  const Dims shape = node.dims(node.Input(0));
  const TensorId all = node.Extents(DataType::kInt64, {shape.rank()}, shape);
  node.SetOutput(node.Slice(all, 0, node.Int("start", 0), node.Int("end", INT32_MAX)));
}

void TranslateConstant(NodeReader& node) {
  const auto shape_of = [&](const char* scalar, size_t count) {
    if (node.Has(scalar) && count != 1) throw Error("attribute '{}' has {} values", scalar, count);
    return node.Has(scalar) ? Shape() : Shape{static_cast<int32_t>(count)};
  };
  if (StoredTensor* tensor = node.Find<StoredTensor>("value")) {
    node.SetOutput(node.importer().AddConstant(*tensor));
  } else if (const auto* ints = node.Find<std::vector<int64_t>>(
                 node.Has("value_int") ? "value_int" : "value_ints")) {
    node.SetOutput(node.Int64s(shape_of("value_int", ints->size()), *ints));
  } else if (const auto* reals =
                 node.Find<Floats>(node.Has("value_float") ? "value_float" : "value_floats")) {
    node.SetOutput(node.Constant(shape_of("value_float", reals->size()), *reals));
  }
}

void TranslateConstantOfShape(NodeReader& node) {
  const Dims dims = node.Values(node.Input(0), "shape");
  const Shape shape = ToShape(dims.values());
  StoredTensor* stored = node.Find<StoredTensor>("value");
  const TensorId value =
      stored != nullptr ? node.importer().AddConstant(*stored) : node.Constant({}, {0});
  if (node.shape(value).elements() != 1 || HasNegativeExtent(shape)) {
    throw Error("cannot fill {} with a value of shape {}", ToString(shape),
                ToString(node.shape(value)));
  }
  node.SetOutput(node.BroadcastTo(node.Reshape(value, {}), dims));
}

void TranslateRange(NodeReader& node) {
  const TensorId start = node.Input(0);
  const TensorId limit = node.Input(1);
  node.SetOutput(node.Range(start, limit, node.Input(2)));
}

}  // namespace

Value FlatPositions(NodeReader& node, const Dims& shape) {
  return Value(node, Positions(node, DataType::kInt32, shape.elements())).Reshape(shape);
}

Translators ShapeTranslators() {
  return {
      {"Constant", TranslateConstant},
      {"ConstantOfShape", TranslateConstantOfShape},
      {"Dropout", TranslateDropout, kTakesCodes},
      {"EyeLike", TranslateEyeLike},
      {"Flatten", TranslateFlatten, kTakesCodes},
      {"Identity", [](NodeReader& node) { node.SetOutput(node.Input(0)); }, kTakesCodes},
      {"Range", TranslateRange},
      {"Reshape", TranslateReshape, kTakesCodes},
      {"Shape", TranslateShape, kTakesCodes},
      {"Size",
       [](NodeReader& node) {
         node.SetOutput(node.Extents(DataType::kInt64, {}, {node.dims(node.Input(0)).elements()}));
       },
       kTakesCodes},
      {"Squeeze", TranslateSqueeze, kTakesCodes},
      {"Unsqueeze", TranslateUnsqueeze, kTakesCodes},
  };
}

}  // namespace octavo::onnx
