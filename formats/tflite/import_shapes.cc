#include <algorithm>
#include <cmath>

#include "formats/tflite/translators.h"
#include "graph/ir/open_shapes.h"
#include "runtime/ops/all.h"
#include "runtime/ops/broadcast.h"

namespace octavo::tflite {
namespace {

// The shape is the second input if that is a vector, and otherwise an option.
void Reshape(OperatorReader& reader) {
  const TensorId operand = reader.optional_input(1);
  Dims shape;
  if (operand != kNoTensor && reader.rank(operand) == 1) {
    shape = reader.InputDims(1, "shape");
  } else {
    shape = ToVector(reader.options<ReshapeOptions>().new_shape());
    if (shape == Dims{0}) shape.clear();  // How old converters wrote a scalar.
  }
  reader.Reshape(reader.input(0), shape, reader.output());
}

void Squeeze(OperatorReader& reader) {
  const Dims input = reader.dims(reader.input(0));
  const Ints axes =
      ResolveAxes(ToVector(reader.options<SqueezeOptions>().squeeze_dims()), input.rank());
  Dims shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() && input[axis].is_open() && input[axis].value() == 1)
      throw Error(ErrorKind::kOpenShape, "its rank would depend on an open axis");
    const bool dropped = axes.empty() ? input[axis] == 1 : std::ranges::binary_search(axes, axis);
    if (!dropped) shape.push_back(input[axis]);
  }
  reader.Reshape(reader.input(0), shape, reader.output());
}

void ExpandDims(OperatorReader& reader) {
  const Dims shape = WithAxis(reader.dims(reader.input(0)), reader.ConstantInt(1, "axis"));
  reader.Reshape(reader.input(0), shape, reader.output());
}

void WriteVector(OperatorReader& reader, const Dims& values) {
  reader.Extents(reader.type(reader.output()), {values.rank()}, values, reader.output());
}

void ShapeOf(OperatorReader& reader) { WriteVector(reader, reader.dims(reader.input(0))); }

void RankOf(OperatorReader& reader) {
  reader.ConstantLike(reader.output(), {}, {1.0 * reader.rank(reader.input(0))}, reader.output());
}

void BroadcastArgs(OperatorReader& reader) {
  const Dims left = reader.InputDims(0, "shape");
  const Dims right = reader.InputDims(1, "shape");
  Shape present;
  ThrowIfFailed(ops::BroadcastShapes(ToShape(left.values()), ToShape(right.values()), present));
  WriteVector(reader, left.is_open() || right.is_open() ? Broadcast(left, right) : present);
}

void Range(OperatorReader& reader) {
  reader.Range(reader.input(0), reader.input(1), reader.input(2), reader.output());
}

void Fill(OperatorReader& reader) {
  reader.BroadcastTo(reader.input(1), reader.InputDims(0, "shape"), reader.output());
}

void ZerosLike(OperatorReader& reader) {
  reader.BroadcastTo(reader.Scalar(reader.output(), 0), reader.dims(reader.input(0)),
                     reader.output());
}

void BroadcastTo(OperatorReader& reader) {
  reader.BroadcastTo(reader.input(0), reader.InputDims(1, "shape"), reader.output());
}

void OneHot(OperatorReader& reader) {
  const TensorId indices = reader.input(0);
  const int axis = ResolveAxis(reader.options<OneHotOptions>().axis(), reader.rank(indices) + 1);
  const std::vector<double> classes =
      reader.Sequence(reader.Scalar(indices, 0), reader.input(1), reader.Scalar(indices, 1));
  Ints extents(reader.rank(indices) + 1 - axis, 1);
  extents[0] = static_cast<int32_t>(classes.size());
  const TensorId column = reader.Reshape(indices, WithAxis(reader.dims(indices), axis));
  const TensorId hot =
      reader.Compare(ops::kEqual, column, reader.ConstantLike(indices, ToShape(extents), classes));
  // TensorFlow Lite copies the two codes, whatever scales they came with.
  const auto code = [&](size_t index) {
    octavo::Tensor value = reader.graph()[reader.input(index)];
    value.quantization = reader.graph()[reader.output()].quantization;
    return value.is_constant() ? reader.graph().AddTensor(std::move(value)) : reader.input(index);
  };
  reader.Finish(ops::kSelect, {hot, code(2), code(3)});
}

}  // namespace

std::vector<Translator> ShapeTranslators() {
  return {
      {BuiltinOperator::BROADCAST_ARGS, BroadcastArgs},
      {BuiltinOperator::BROADCAST_TO, BroadcastTo},
      {BuiltinOperator::EXPAND_DIMS, ExpandDims},
      {BuiltinOperator::FILL, Fill},
      {BuiltinOperator::ONE_HOT, OneHot},
      {BuiltinOperator::RANGE, Range},
      {BuiltinOperator::RANK, RankOf},
      {BuiltinOperator::RESHAPE, Reshape},
      {BuiltinOperator::SHAPE, ShapeOf},
      {BuiltinOperator::SQUEEZE, Squeeze},
      {BuiltinOperator::ZEROS_LIKE, ZerosLike},
  };
}

}  // namespace octavo::tflite
