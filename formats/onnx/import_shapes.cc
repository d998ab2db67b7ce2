// Reshapes, constants, tensors made from shapes, and branches on them.

#include <algorithm>

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

void TranslateReshape(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Shape from = node.shape(x);
  Shape shape = ToShape(node.Integers(node.Input(1), "shape"));
  const bool literal_zeros = node.Int("allowzero", 0) != 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0 && !literal_zeros) shape[axis] = from[ResolveAxis(axis, from.rank())];
    if (shape[axis] == -1 && from.elements() == 0) shape[axis] = 0;
    if (shape[axis] < -1) throw Error("cannot reshape to {}", ToString(shape));
  }
  if (from.elements() == 0 && shape.elements() != 0) {
    throw Error("cannot reshape {} to {}", ToString(from), ToString(shape));
  }
  node.SetOutput(node.Reshape(x, shape));
}

void TranslateFlatten(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Shape shape = node.shape(x);
  int axis = node.Int("axis", 1);
  if (axis != shape.rank()) axis = ResolveAxis(axis, shape.rank());
  node.SetOutput(node.Reshape(x, {SaturateToInt32(shape.elements(0, axis)),
                                  SaturateToInt32(shape.elements(axis, shape.rank()))}));
}

void TranslateSqueeze(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Shape from = node.shape(x);
  const Ints axes = ResolveAxes(node.IntListOrInput("axes", 1), from.rank());
  Shape shape;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (axes.empty() ? from[axis] != 1 : std::ranges::count(axes, axis) == 0) {
      shape.push_back(from[axis]);
    } else if (from[axis] != 1) {
      throw Error("cannot squeeze axis {} of {}", axis, ToString(from));
    }
  }
  node.SetOutput(node.Reshape(x, shape));
}

void TranslateUnsqueeze(NodeReader& node) {
  const TensorId x = node.Input(0);
  Shape shape = node.shape(x);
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
}

void TranslateShape(NodeReader& node) {
  const Shape shape = node.shape(node.Input(0));
  const TensorId all = node.Int64s({shape.rank()}, {shape.begin(), shape.end()});
  node.SetOutput(node.Slice(all, 0, node.Int("start", 0), node.Int("end", INT32_MAX)));
}

void TranslateConstant(NodeReader& node) {
  const auto shape_of = [&](const char* scalar, size_t count) {
    if (node.Has(scalar) && count != 1) throw Error("attribute '{}' has {} values", scalar, count);
    return node.Has(scalar) ? Shape() : Shape{static_cast<int32_t>(count)};
  };
  if (StoredTensor* tensor = node.Find<StoredTensor>("value")) {
    node.SetOutput(node.importer().AddConstant(std::move(*tensor)));
  } else if (const auto* ints = node.Find<std::vector<int64_t>>(
                 node.Has("value_int") ? "value_int" : "value_ints")) {
    node.SetOutput(node.Int64s(shape_of("value_int", ints->size()), *ints));
  } else if (const auto* reals =
                 node.Find<Floats>(node.Has("value_float") ? "value_float" : "value_floats")) {
    node.SetOutput(node.Constant(shape_of("value_float", reals->size()), *reals));
  }
}

void TranslateConstantOfShape(NodeReader& node) {
  const Shape shape = ToShape(node.Integers(node.Input(0), "shape"));
  StoredTensor* stored = node.Find<StoredTensor>("value");
  const TensorId value =
      stored != nullptr ? node.importer().AddConstant(std::move(*stored)) : node.Constant({}, {0});
  if (node.shape(value).elements() != 1 || HasNegativeExtent(shape)) {
    throw Error("cannot fill {} with a value of shape {}", ToString(shape),
                ToString(node.shape(value)));
  }
  node.SetOutput(node.BroadcastTo(node.Reshape(value, {}), shape));
}

void TranslateRange(NodeReader& node) {
  const TensorId start = node.Input(0);
  const TensorId limit = node.Input(1);
  const std::vector<double> values = node.Sequence(start, limit, node.Input(2));
  node.SetOutput(node.ConstantLike(start, {static_cast<int32_t>(values.size())}, values));
}

void TranslateIf(NodeReader& node) {
  const std::vector<double> condition = node.Numbers(node.Input(0), "condition");
  if (condition.size() != 1)
    throw Error("its condition has {} values, expected 1", condition.size());
  const bool holds = condition[0] != 0;
  node.Ignore(holds ? "else_branch" : "then_branch");
  const auto* branch =
      node.Find<std::shared_ptr<StoredGraph>>(holds ? "then_branch" : "else_branch");
  if (branch == nullptr) throw Error("a branch is missing");
  const std::vector<TensorId> outputs = node.importer().Inline(**branch);
  for (size_t i = 0; i < outputs.size(); ++i) node.SetOutput(outputs[i], i);
}

}  // namespace

Translators ShapeTranslators() {
  return {
      {"Constant", TranslateConstant},
      {"ConstantOfShape", TranslateConstantOfShape},
      {"Dropout", TranslateDropout, kTakesCodes},
      {"Flatten", TranslateFlatten, kTakesCodes},
      {"Identity", [](NodeReader& node) { node.SetOutput(node.Input(0)); }, kTakesCodes},
      {"If", TranslateIf},
      {"Range", TranslateRange},
      {"Reshape", TranslateReshape, kTakesCodes},
      {"Shape", TranslateShape, kTakesCodes},
      {"Size",
       [](NodeReader& node) {
         node.SetOutput(node.Int64s({}, {node.shape(node.Input(0)).elements()}));
       },
       kTakesCodes},
      {"Squeeze", TranslateSqueeze, kTakesCodes},
      {"Unsqueeze", TranslateUnsqueeze, kTakesCodes},
  };
}

}  // namespace octavo::onnx
