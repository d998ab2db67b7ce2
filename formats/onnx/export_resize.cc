// Resizes. Their images are channels-first here: see UseChannelsFirst.

#include "formats/onnx/exporters.h"

namespace octavo::onnx_export {
namespace {

using enum DataType;

// Runtimes break the ties between neighbours differently, unless the factors are whole. At open
// extents, exact positions are those of an ONNX source, and stay a Resize.
bool PicksByIndex(const Graph& graph, const Node& node) {
  const Dims from = graph[node.inputs[0]].dims();
  const Dims to = graph[node.outputs[0]].dims();
  if (node.op != &ops::kResizeNearest) return false;
  bool is_whole = true;
  for (const int axis : {1, 2}) {
    if ((from[axis].is_open() || to[axis].is_open()) &&
        (GraphNode(graph, node).get(ops::kExactPositions) ||
         GraphNode(graph, node).has(ops::kZoom)))
      return false;
    is_whole = is_whole && FloorDivide(to[axis], from[axis]) * from[axis] == to[axis];
  }
  return !is_whole;
}

// The input position of each output along one axis of the channels-last definition.
Value NearestIndices(Writer& writer, const Node& node, int axis) {
  const GraphNode view = writer.View(node);
  const Dim from = writer.graph()[node.inputs[0]].dims()[axis];
  const Dim to = writer.graph()[node.outputs[0]].dims()[axis];
  if (!from.is_open() && !to.is_open()) {
    const auto positions =
        view.get(ops::kPositions).subspan(axis == 1 ? 0 : 2 * view.output(0).shape[1]);
    Ints indices;
    for (int32_t i = 0; i < to.fixed(); ++i) indices.push_back(positions[2 * i]);
    return writer.Vector(indices);
  }
  // The steps of lowering, in float32.
  const auto real = [&](const Dim& dim) { return writer.Cast(writer.Vector({dim}), kFloat32); };
  const int corner = view.get(ops::kCoordinates) == ops::Coordinates::kAlignCorners ? 1 : 0;
  const double half = view.get(ops::kCoordinates) == ops::Coordinates::kHalfPixel ? 0.5 : 0;
  const ops::Rounding rounding = view.get(ops::kRounding);
  const bool floors = rounding == ops::Rounding::kDown || rounding == ops::Rounding::kHalfUp;
  const bool by_halves = rounding == ops::Rounding::kHalfUp || rounding == ops::Rounding::kHalfDown;
  const Value ratio = writer.Add("Div", {real(from - corner), real(Max(to - corner, 1))});
  Value at = writer.Add("Add", {writer.Cast(writer.Indices(to), kFloat32), writer.Scalar(half)});
  at = writer.Add("Add", {writer.Add("Mul", {at, ratio}),
                          writer.Scalar((by_halves ? (floors ? 0.5 : -0.5) : 0) - half)});
  at = writer.Add("Min", {writer.Add(floors ? "Floor" : "Ceil", {at}), real(from - 1)});
  return writer.Cast(writer.Add("Relu", {at}), kInt64);
}

void Resize(Writer& writer, const Node& node) {
  const GraphNode view = writer.View(node);
  Value image = writer.Real(node.inputs[0]);
  if (PicksByIndex(writer.graph(), node)) {
    for (const int axis : {1, 2})
      image =
          writer.Add("Gather", {image, NearestIndices(writer, node, axis)}, {{"axis", 1 + axis}});
    return writer.SetReal(node, image);
  }
  constexpr const char* kCoordinates[] = {"asymmetric", "align_corners", "half_pixel"};
  constexpr const char* kRoundings[] = {"floor", "round_prefer_ceil", "round_prefer_floor", "ceil"};
  Options options = {{"mode", node.op == &ops::kResizeNearest ? "nearest" : "linear"},
                     {"coordinate_transformation_mode",
                      kCoordinates[static_cast<int>(view.get(ops::kCoordinates))]}};
  if (node.op == &ops::kResizeNearest)
    options["nearest_mode"] = kRoundings[static_cast<int>(view.get(ops::kRounding))];
  Values inputs = {image, kNoValue, kNoValue, kNoValue};
  if (const auto zoom = view.get(ops::kZoom); !zoom.empty()) {
    inputs[2] = writer.Constant(kFloat32, {4}, MakeData(Floats{1, 1, zoom[0], zoom[1]}));
  } else {
    const Dims dims = writer.graph()[node.outputs[0]].dims();
    inputs[3] = writer.Vector({dims[0], dims[3], dims[1], dims[2]});
  }
  writer.SetReal(node, writer.Add("Resize", inputs, options));
}

}  // namespace

std::vector<Exporter> ResizeExporters() { return {{&ops::kResizeFamily, Resize}}; }

}  // namespace octavo::onnx_export
