// Operators that move or pick elements, and those of open shapes.

#include <algorithm>
#include <cmath>

#include "formats/onnx/export_passes.h"
#include "formats/onnx/exporters.h"
#include "graph/edit/layer.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// Where it can, it gives open extents by ONNX's -1 and 0, so that no shape is computed.
void Reshape(Writer& writer, const Node& node) {
  const Graph& graph = writer.graph();
  const Dims from = graph[node.inputs[0]].dims();
  const Dims to = graph[node.outputs[0]].dims();
  const auto count_open = [](const Dims& dims) {
    return std::ranges::count_if(dims, &Dim::is_open);
  };
  const bool may_be_empty = std::ranges::count(graph.axes, AxisKind::kCount, &OpenAxis::kind) > 0;
  Dims shape = to;
  if (count_open(to) > 1 && !may_be_empty) {
    for (int axis = 0; axis < std::min(from.rank(), to.rank()); ++axis) {
      if (to[axis].is_open() && to[axis] == from[axis]) shape[axis] = 0;
    }
  }
  if (count_open(shape) == 1) *std::ranges::find_if(shape, &Dim::is_open) = -1;
  Options options;
  if (may_be_empty && shape.is_open()) options["allowzero"] = 1;
  writer.SetReal(
      node, writer.Add("Reshape", {writer.Real(node.inputs[0]), writer.Vector(shape)}, options));
}

void Transpose(Writer& writer, const Node& node) {
  if (node.op == &kRelabel) return writer.Alias(node.outputs[0], node.inputs[0]);
  writer.SetReal(node, writer.Add("Transpose", {writer.Real(node.inputs[0])},
                                  {{"perm", ListOf(node, ops::kPermutation)}}));
}

void Slice(Writer& writer, const Node& node) {
  const Dims ranges = node.attributes.dims(ops::kRanges);
  const Dims from = writer.graph()[node.inputs[0]].dims();
  const Dims to = writer.graph()[node.outputs[0]].dims();
  Dims begins, ends, axes, steps;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const Dim* range = &ranges[3 * axis];
    if (from[axis] == to[axis] && range[2] == 1) continue;
    begins.push_back(range[0]);
    ends.push_back(range[1]);
    axes.emplace_back(axis);
    steps.push_back(range[2]);
  }
  if (axes.empty()) return writer.Alias(node.outputs[0], node.inputs[0]);
  writer.SetReal(
      node, writer.Add("Slice", {writer.Real(node.inputs[0]), writer.Vector(begins),
                                 writer.Vector(ends), writer.Vector(axes), writer.Vector(steps)}));
}

void Tile(Writer& writer, const Node& node) {
  const Value repeats = writer.Vector(node.attributes.dims(ops::kRepeats));
  writer.SetReal(node, writer.Add("Tile", {writer.Real(node.inputs[0]), repeats}));
}

Options AxisOf(const Writer& writer, const Node& node) {
  return {{"axis", writer.View(node).get(ops::kAxis)}};
}

void Concat(Writer& writer, const Node& node) {
  Values parts;
  for (const TensorId id : node.inputs) parts.push_back(writer.Real(id));
  writer.SetReal(node, writer.Add("Concat", parts, AxisOf(writer, node)));
}

// Symmetric padding has been spelled out.
void Pad(Writer& writer, const Node& node) {
  const Dims amounts = node.attributes.dims(ops::kAmounts);
  Dims pads;
  for (const int side : {0, 1}) {
    for (int i = side; i < amounts.rank(); i += 2) pads.push_back(amounts[i]);
  }
  Value fill = kNoValue;
  if (const TensorId id = InputOf(node, ops::kPadValue); id != kNoTensor) {
    fill = writer.Number(id);
    if (writer.graph()[id].shape.rank() > 0) fill = writer.Add("Squeeze", {fill});
  }
  const ops::PadMode mode = writer.View(node).get(ops::kPadMode);
  const char* name = mode == ops::PadMode::kConstant ? "constant"
                     : mode == ops::PadMode::kEdge   ? "edge"
                                                     : "reflect";
  writer.SetNumber(node,
                   writer.Add("Pad", {writer.Number(node.inputs[0]), writer.Vector(pads), fill},
                              {{"mode", name}}));
}

void Index(Writer& writer, const Node& node) {
  static const std::map<const Operator*, const char*> kTypes = {
      {&ops::kGather, "Gather"},
      {&ops::kGatherElements, "GatherElements"},
      {&ops::kGatherNd, "GatherND"},
      {&ops::kScatterElements, "ScatterElements"},
      {&ops::kScatterNd, "ScatterND"}};
  const bool by_rows = node.op == &ops::kGatherNd || node.op == &ops::kScatterNd;
  Values inputs;
  for (const TensorId id : node.inputs) inputs.push_back(writer.Real(id));
  if (by_rows && writer.graph()[node.inputs[ops::kIndices]].type != kInt64)
    inputs[ops::kIndices] = writer.Cast(inputs[ops::kIndices], kInt64);
  writer.SetReal(
      node, writer.Add(kTypes.at(node.op), inputs, by_rows ? Options() : AxisOf(writer, node)));
}

void Extents(Writer& writer, const Node& node) {
  const Tensor& output = writer.graph()[node.outputs[0]];
  Value values = writer.Vector(node.attributes.dims(ops::kValues));
  if (output.shape.rank() != 1)
    values = writer.Add("Reshape", {values, writer.Vector(output.shape)});
  writer.SetStored(node, output.type == kInt64 ? values : writer.Cast(values, output.type));
}

void Sequence(Writer& writer, const Node& node) {
  const Value indices = writer.Indices(node.attributes.dims(ops::kCount)[0]);
  const Value steps = writer.Add("Mul", {writer.Cast(indices, writer.graph()[node.outputs[0]].type),
                                         writer.Stored(node.inputs[ops::kStep])});
  writer.SetStored(node, writer.Add("Add", {steps, writer.Stored(node.inputs[0])}));
}

// ONNX has no assertion. At extents that the model was not converted for, this index is out of
// range, and the run fails.
void Require(Writer& writer, const Node& node) {
  const Dim index = Equal(node.attributes.dims(ops::kHolds)[0], 0);
  const Value stack =
      writer.Add("Unsqueeze", {writer.Real(node.inputs[0]), writer.Vector(Ints{0})});
  writer.SetReal(node,
                 writer.Add("Gather", {stack, writer.Add("Squeeze", {writer.Vector({index})})}));
}

void Trim(Writer& writer, const Node& node) {
  const Value count = writer.Add(
      "Reshape",
      {writer.Cast(writer.Stored(node.inputs[ops::kTrimCount]), kInt64), writer.Vector(Ints{1})});
  writer.SetAxis(node.attributes.dims(ops::kCount)[0].AsAxis(), count);
  const Ints axes = {writer.View(node).get(ops::kAxis)};
  writer.SetReal(node, writer.Add("Slice", {writer.Real(node.inputs[0]), writer.Vector(Ints{0}),
                                            count, writer.Vector(axes)}));
}

// ONNX's results have no padding, so the `trim` that follows takes all of them.
void SetFound(Writer& writer, const Node& node, Value found, int axis) {
  writer.SetStored(node, found);
  writer.SetStored(
      node, writer.Add("Gather", {writer.Add("Shape", {found}), writer.Scalar(axis, kInt64)}),
      ops::kFoundCount);
}

void NonZero(Writer& writer, const Node& node) {
  SetFound(writer, node, writer.Add("NonZero", {writer.Number(node.inputs[0])}), 1);
}

void Suppress(Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  const float lowest = view.get(ops::kMinScore);
  const Values inputs = {writer.Real(node.inputs[0]), writer.Real(node.inputs[ops::kBoxScores]),
                         writer.Vector(node.attributes.dims(ops::kCount)),
                         writer.Scalar(view.get(ops::kMaxOverlap)),
                         lowest == -INFINITY ? kNoValue : writer.Scalar(lowest)};
  const Options options = {{"center_point_box", view.get(ops::kCentred) ? 1 : 0}};
  SetFound(writer, node, writer.Add("NonMaxSuppression", inputs, options), 0);
}

}  // namespace

std::vector<Exporter> MovementExporters() {
  return {{&ops::kReshapeFamily, Reshape},     {&ops::kTransposeFamily, Transpose},
          {&ops::kSliceFamily, Slice},         {&ops::kTileFamily, Tile},
          {&ops::kConcatFamily, Concat},       {&ops::kPadFamily, Pad},
          {&ops::kGatherFamily, Index},        {&ops::kGatherElementsFamily, Index},
          {&ops::kGatherNdFamily, Index},      {&ops::kScatterElementsFamily, Index},
          {&ops::kScatterNdFamily, Index},     {&ops::kExtentsFamily, Extents},
          {&ops::kSequenceFamily, Sequence},   {&ops::kRequireFamily, Require},
          {&ops::kTrimFamily, Trim},           {&ops::kNonZeroFamily, NonZero},
          {&ops::kSuppressionFamily, Suppress}};
}

}  // namespace octavo::onnx_export
