#include <algorithm>
#include <utility>

#include "formats/tflite/exporters.h"
#include "formats/tflite/micro.h"
#include "graph/edit/layer.h"

namespace octavo::tflite {
namespace {

void LimitRank(const ModelWriter& writer, const Node& node, int limit) {
  if (writer.rank(node.inputs[0]) > limit) throw Error("it takes at most {} axes", limit);
}

void Reshape(ModelWriter& writer, const Node& node) {
  writer.WriteReshape(node.inputs[0], node.outputs[0]);
}

// It cannot refuse extents, but it can fail on them: the shape then has a zero in it.
void Require(ModelWriter& writer, const Node& node) {
  Dims shape = writer.dims(node.outputs[0]);
  if (shape.empty()) throw Error(ErrorKind::kOpenShape, "it needs a shape");
  shape[0] = shape[0] * Min(node.attributes.dims(ops::kHolds)[0], 1);
  writer.Write(BuiltinOperator::RESHAPE, {node.inputs[0], writer.Vector(shape)}, node.outputs[0]);
}

void Extents(ModelWriter& writer, const Node& node) {
  const TensorId output = node.outputs[0];
  writer.Write(BuiltinOperator::CAST,
               {writer.Table(writer.shape(output), node.attributes.dims(ops::kValues))}, output);
}

void Sequence(ModelWriter& writer, const Node& node) {
  const TensorId output = node.outputs[0];
  const Dims count = writer.dims(output);
  const TensorId steps =
      writer.Write(BuiltinOperator::RANGE,
                   {writer.Table({}, {0}), writer.Table({}, count), writer.Table({}, {1})},
                   writer.Unquantized(DataType::kInt32, count));
  const TensorId cast = writer.Write(BuiltinOperator::CAST, {steps}, writer.Like(output));
  const TensorId offsets = WriteArithmetic(writer, BuiltinOperator::MUL, cast,
                                           node.inputs[ops::kStep], writer.Like(output));
  WriteArithmetic(writer, BuiltinOperator::ADD, offsets, node.inputs[0], output);
}

// Axes of length 1 need no moving, so they are left out where there are too many.
void Transpose(ModelWriter& writer, const Node& node) {
  const Dims shape = writer.dims(node.inputs[0]);
  if (shape.rank() > 5 && writer.is_for_micro()) {
    Dims from;
    Dims to;
    Dims permutation;
    for (int i = 0; i < shape.rank(); ++i) {
      const int32_t axis = GraphNode(writer.graph(), node).get(ops::kPermutation)[i];
      if (shape[i] != 1) from.push_back(shape[i]);
      if (shape[axis] == 1) continue;
      to.push_back(shape[axis]);
      permutation.emplace_back(axis - std::count(shape.begin(), shape.begin() + axis, 1));
    }
    const TensorId input = writer.WriteReshape(node.inputs[0], writer.Like(node.inputs[0], from));
    writer.WriteReshape(writer.Write(BuiltinOperator::TRANSPOSE,
                                     {input, writer.Vector(permutation)}, writer.Like(input, to)),
                        node.outputs[0]);
    return;
  }
  LimitRank(writer, node, 6);
  writer.Write(BuiltinOperator::TRANSPOSE,
               {node.inputs[0], writer.Vector(node.attributes.dims(ops::kPermutation))},
               node.outputs[0]);
}

void Slice(ModelWriter& writer, const Node& node) {
  LimitRank(writer, node, 5);
  const Dims shape = writer.dims(node.inputs[0]);
  const Dims ranges = node.attributes.dims(ops::kRanges);
  Dims begins;
  Dims ends;
  Dims steps;
  int32_t open_ends = 0;  // An end before the first element cannot be written as a number.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim* range = &ranges[3 * axis];
    if (shape[axis].is_open() || range[0].is_open() || range[1].is_open()) {  // It clamps as we do.
      const bool endless = !range[1].is_open() && std::abs(range[1].value()) >= INT32_MAX;
      begins.push_back(range[0]);
      ends.push_back(endless ? 0 : range[1]);
      steps.push_back(range[2]);
      if (endless) open_ends |= 1 << axis;
      continue;
    }
    const ops::SliceAxis taken(shape[axis].fixed(), range[0].fixed(), range[1].fixed(),
                               range[2].fixed());
    begins.emplace_back(taken.first);
    ends.emplace_back(taken.first + (taken.count - 1) * taken.step + (taken.step > 0 ? 1 : -1));
    steps.emplace_back(taken.step);
    if (ends.back().value() < 0) open_ends |= 1 << axis;
  }
  if (writer.is_for_micro() && shape.rank() == 5 && steps == Dims{1, 1, 1, 1, 1}) {
    writer.Write(
        BuiltinOperator::SLICE,
        {node.inputs[0], writer.Vector(begins), writer.Vector(writer.dims(node.outputs[0]))},
        node.outputs[0]);
    return;
  }
  writer.Write(BuiltinOperator::STRIDED_SLICE,
               {node.inputs[0], writer.Vector(begins), writer.Vector(ends), writer.Vector(steps)},
               node.outputs[0],
               MakeOptions(CreateStridedSliceOptions, 0, open_ends, 0, 0, 0, false));
}

void Tile(ModelWriter& writer, const Node& node) {
  const Dims repeats = node.attributes.dims(ops::kRepeats);
  TensorId tiled = node.inputs[0];
  if (writer.type(tiled) != DataType::kInt16 &&
      writer.Has(BuiltinOperator::TILE, writer.type(tiled))) {
    writer.Write(BuiltinOperator::TILE, {tiled, writer.Vector(repeats)}, node.outputs[0]);
    return;
  }
  // Repeating along one axis is a broadcast between the axes before it and the rest.
  Dims shape = writer.dims(tiled);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims blocks = {shape.elements(0, axis), 1, shape.elements(axis, shape.rank())};
    tiled = writer.WriteReshape(tiled, writer.Like(tiled, blocks));
    blocks[1] = repeats[axis];
    tiled = writer.Write(BuiltinOperator::BROADCAST_TO, {tiled, writer.Vector(blocks)},
                         writer.Like(tiled, blocks));
    shape[axis] = shape[axis] * repeats[axis];
  }
  writer.WriteReshape(tiled, node.outputs[0]);
}

void Concat(ModelWriter& writer, const Node& node) {
  const int32_t axis = GraphNode(writer.graph(), node).get(ops::kAxis);
  const auto options = MakeOptions(CreateConcatenationOptions, axis, ActivationFunctionType::NONE);
  std::vector<TensorId> parts = node.inputs;
  while (writer.is_for_micro() && parts.size() > kMaxConcatInputs) {
    const std::vector<TensorId> all = std::exchange(parts, {});
    for (size_t first = 0; first < all.size(); first += kMaxConcatInputs) {
      const auto group =
          std::span(all).subspan(first, std::min(kMaxConcatInputs, all.size() - first));
      Dims shape = writer.dims(group[0]);
      for (const TensorId id : group.subspan(1)) shape[axis] = shape[axis] + writer.dims(id)[axis];
      parts.push_back(writer.Write(BuiltinOperator::CONCATENATION, {group.begin(), group.end()},
                                   writer.Like(node.outputs[0], shape), options));
    }
  }
  writer.Write(BuiltinOperator::CONCATENATION, parts, node.outputs[0], options);
}

void Pad(ModelWriter& writer, const Node& node) {
  LimitRank(writer, node, 5);
  const auto mode = GraphNode(writer.graph(), node).get(ops::kPadMode);
  if (mode == ops::PadMode::kEdge) throw Error("it does not pad with the edge");
  const TensorId amounts =
      writer.Table({writer.rank(node.inputs[0]), 2}, node.attributes.dims(ops::kAmounts));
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
TensorId WriteIndicesFromStart(ModelWriter& writer, TensorId indices, const Dims& extents) {
  if (writer.graph()[indices].is_constant() &&
      (!extents.is_open() || std::ranges::min(writer.Numbers(indices, "indices")) >= 0)) {
    std::vector<double> values = writer.Numbers(indices, "indices");
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += values[i] < 0 ? extents[i % extents.size()].fixed() : 0;
    const TensorId like = writer.is_for_micro() ? writer.Temporary(DataType::kInt32) : indices;
    return writer.ConstantLike(like, writer.shape(indices), values);
  }
  const TensorId if_negative = WriteIfNegative(writer, indices);
  const Shape shape = extents.size() == 1 ? Shape{} : Shape{static_cast<int32_t>(extents.size())};
  const Ints present = extents.values();
  const TensorId sizes =
      extents.is_open() ? writer.Write(BuiltinOperator::CAST, {writer.Table(shape, extents)},
                                       writer.Like(indices, shape))
                        : writer.ConstantLike(indices, shape, {present.begin(), present.end()});
  const TensorId offsets =
      WriteArithmetic(writer, BuiltinOperator::MUL, if_negative, sizes, writer.Like(indices));
  return WriteArithmetic(writer, BuiltinOperator::SUB, indices, offsets, writer.Like(indices));
}

void GatherNd(ModelWriter& writer, const Node& node) {
  Dims extents = writer.dims(node.inputs[0]);
  extents.resize(writer.dims(node.inputs[ops::kIndices]).last().fixed());
  writer.Write(BuiltinOperator::GATHER_ND,
               {node.inputs[0], WriteIndicesFromStart(writer, node.inputs[ops::kIndices], extents)},
               node.outputs[0]);
}

void Gather(ModelWriter& writer, const Node& node) {
  const GraphNode view(writer.graph(), node);
  const int32_t axis = view.get(ops::kAxis);
  const TensorId indices = WriteIndicesFromStart(writer, node.inputs[ops::kIndices],
                                                 {writer.dims(node.inputs[0])[axis]});
  writer.Write(BuiltinOperator::GATHER, {node.inputs[0], indices}, node.outputs[0],
               MakeOptions(CreateGatherOptions, axis, view.get(ops::kBatchDims)));
}

}  // namespace

std::vector<Exporter> MovementExporters() {
  return {{&ops::kReshapeFamily, Reshape}, {&ops::kTransposeFamily, Transpose},
          {&ops::kSliceFamily, Slice},     {&ops::kTileFamily, Tile},
          {&ops::kConcatFamily, Concat},   {&ops::kPadFamily, Pad},
          {&ops::kGatherFamily, Gather},   {&ops::kGatherNdFamily, GatherNd},
          {&ops::kExtentsFamily, Extents}, {&ops::kSequenceFamily, Sequence},
          {&ops::kRequireFamily, Require}};
}

}  // namespace octavo::tflite
