#include "formats/tflite/exporters.h"
#include "graph/edit/layer.h"

namespace octavo::tflite {
namespace {

Ints Values(const ModelWriter& writer, const Node& node, const ListAttribute<int32_t>& spec) {
  const auto values = GraphNode(writer.graph(), node).get(spec);
  return {values.begin(), values.end()};
}

void LimitRank(const ModelWriter& writer, const Node& node, int limit) {
  if (writer.rank(node.inputs[0]) > limit) throw Error("it takes at most {} axes", limit);
}

void Reshape(ModelWriter& writer, const Node& node) {
  writer.Write(BuiltinOperator::RESHAPE,
               {node.inputs[0], writer.Vector(ToInts(writer.shape(node.outputs[0])))},
               node.outputs[0]);
}

void Transpose(ModelWriter& writer, const Node& node) {
  LimitRank(writer, node, 6);
  writer.Write(BuiltinOperator::TRANSPOSE,
               {node.inputs[0], writer.Vector(Values(writer, node, ops::kPermutation))},
               node.outputs[0]);
}

void Slice(ModelWriter& writer, const Node& node) {
  LimitRank(writer, node, 5);
  const Shape shape = writer.shape(node.inputs[0]);
  const Ints ranges = Values(writer, node, ops::kRanges);
  Ints begins;
  Ints ends;
  Ints steps;
  int32_t open_ends = 0;  // An end before the first element cannot be written as a number.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const ops::SliceAxis taken(shape[axis], ranges[3 * axis], ranges[3 * axis + 1],
                               ranges[3 * axis + 2]);
    begins.push_back(taken.first);
    ends.push_back(taken.first + (taken.count - 1) * taken.step + (taken.step > 0 ? 1 : -1));
    steps.push_back(taken.step);
    if (ends.back() < 0) open_ends |= 1 << axis;
  }
  writer.Write(BuiltinOperator::STRIDED_SLICE,
               {node.inputs[0], writer.Vector(begins), writer.Vector(ends), writer.Vector(steps)},
               node.outputs[0],
               MakeOptions(CreateStridedSliceOptions, 0, open_ends, 0, 0, 0, false));
}

void Tile(ModelWriter& writer, const Node& node) {
  RefuseTypes(writer, node, {DataType::kInt16});
  writer.Write(BuiltinOperator::TILE,
               {node.inputs[0], writer.Vector(Values(writer, node, ops::kRepeats))},
               node.outputs[0]);
}

void Concat(ModelWriter& writer, const Node& node) {
  writer.Write(
      BuiltinOperator::CONCATENATION, node.inputs, node.outputs[0],
      MakeOptions(CreateConcatenationOptions, GraphNode(writer.graph(), node).get(ops::kAxis),
                  ActivationFunctionType::NONE));
}

void Pad(ModelWriter& writer, const Node& node) {
  LimitRank(writer, node, 5);
  const auto mode = GraphNode(writer.graph(), node).get(ops::kPadMode);
  if (mode == ops::PadMode::kEdge) throw Error("it does not pad with the edge");
  const TensorId amounts = writer.Constant(DataType::kInt32, {writer.rank(node.inputs[0]), 2},
                                           MakeData(Values(writer, node, ops::kAmounts)));
  if (mode != ops::PadMode::kConstant) {
    writer.Write(BuiltinOperator::MIRROR_PAD, {node.inputs[0], amounts}, node.outputs[0],
                 MakeOptions(CreateMirrorPadOptions, mode == ops::PadMode::kReflect
                                                         ? MirrorPadMode::REFLECT
                                                         : MirrorPadMode::SYMMETRIC));
  } else if (InputOf(node, ops::kPadValue) == kNoTensor) {
    writer.Write(BuiltinOperator::PAD, {node.inputs[0], amounts}, node.outputs[0]);
  } else {
    writer.Write(BuiltinOperator::PADV2, {node.inputs[0], amounts, node.inputs[ops::kPadValue]},
                 node.outputs[0]);
  }
}

// Theirs takes no negative index: some of its runtimes refuse one, and others read out of bounds.
TensorId WriteIndicesFromStart(ModelWriter& writer, TensorId indices, const Ints& extents) {
  if (writer.graph()[indices].is_constant()) {
    std::vector<double> values = writer.Numbers(indices, "indices");
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += values[i] < 0 ? extents[i % extents.size()] : 0;
    return writer.ConstantLike(indices, writer.shape(indices), values);
  }
  const auto apply = [&](BuiltinOperator code, TensorId a, double b) {
    return writer.Write(code, {a, writer.Scalar(a, b)}, writer.Like(a));
  };
  const TensorId if_negative =
      apply(BuiltinOperator::MAXIMUM, apply(BuiltinOperator::MINIMUM, indices, 0), -1);
  const Shape shape = extents.size() == 1 ? Shape{} : Shape{static_cast<int32_t>(extents.size())};
  const TensorId offsets = WriteArithmetic(
      writer, BuiltinOperator::MUL, if_negative,
      writer.ConstantLike(indices, shape, {extents.begin(), extents.end()}), writer.Like(indices));
  return WriteArithmetic(writer, BuiltinOperator::SUB, indices, offsets, writer.Like(indices));
}

void GatherNd(ModelWriter& writer, const Node& node) {
  Ints extents = ToInts(writer.shape(node.inputs[0]));
  extents.resize(writer.shape(node.inputs[ops::kIndices]).last());
  writer.Write(BuiltinOperator::GATHER_ND,
               {node.inputs[0], WriteIndicesFromStart(writer, node.inputs[ops::kIndices], extents)},
               node.outputs[0]);
}

void Gather(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  const int32_t axis = view.get(ops::kAxis);
  const TensorId indices = WriteIndicesFromStart(writer, node.inputs[ops::kIndices],
                                                 {writer.shape(node.inputs[0])[axis]});
  writer.Write(BuiltinOperator::GATHER, {node.inputs[0], indices}, node.outputs[0],
               MakeOptions(CreateGatherOptions, axis, view.get(ops::kBatchDims)));
}

}  // namespace

std::vector<Exporter> MovementExporters() {
  return {{&ops::kReshapeFamily, Reshape}, {&ops::kTransposeFamily, Transpose},
          {&ops::kSliceFamily, Slice},     {&ops::kTileFamily, Tile},
          {&ops::kConcatFamily, Concat},   {&ops::kPadFamily, Pad},
          {&ops::kGatherFamily, Gather},   {&ops::kGatherNdFamily, GatherNd}};
}

}  // namespace octavo::tflite
