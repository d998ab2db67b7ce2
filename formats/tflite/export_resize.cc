// A resize is one of TensorFlow Lite's where that puts every pixel where ours does. Any other is
// spelt out: neighbours are gathered, and blended with the weights that lowering gave them.

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/tflite/exporters.h"
#include "graph/lowering/families.h"

namespace octavo::tflite {
namespace {

using enum DataType;
using Code = BuiltinOperator;
using ops::ResizePosition;

// Floats may differ by the error of a float32 position. Integers and neighbours may not differ.
bool PlacesAlike(const NodeView& node, std::span<const int32_t> theirs) {
  const auto ours = node.get(ops::kPositions);
  const bool rounded = node.input(0).type == kFloat32 && &node.op() == &ops::kResizeBilinear;
  for (size_t i = 0; i < ours.size(); i += 2) {
    const int64_t apart =
        int64_t{ours[i] - theirs[i]} * ResizePosition::kOne + ours[i + 1] - theirs[i + 1];
    if (std::abs(apart) > (rounded ? 2 * (ours[i] + 1) : 0)) return false;
  }
  return true;
}

// Whether `trial`, which agrees with the node at the present extents, does so at all.
bool ScalesAlike(const ModelWriter& writer, const Node& node, const Node& trial) {
  const GraphNode ours(writer.graph(), node);
  const GraphNode theirs(writer.graph(), trial);
  const bool nearest = node.op == &ops::kResizeNearest;
  const bool same_rule = ours.get(ops::kCoordinates) == theirs.get(ops::kCoordinates) &&
                         (!nearest || ours.get(ops::kRounding) == theirs.get(ops::kRounding));
  const auto aligns_corners = [](const NodeView& view) {
    return view.get(ops::kCoordinates) == ops::Coordinates::kAlignCorners;
  };
  const Dims from = writer.dims(node.inputs[0]);
  const Dims to = writer.dims(node.outputs[0]);
  return std::ranges::all_of(Ints{1, 2}, [&](int axis) {
    if (!from[axis].is_open() && !to[axis].is_open()) return true;
    // By a power of two, positions are exact and repeat. An inner pixel shows how they do.
    const int64_t factor = to[axis].value() / from[axis].value();
    if (to[axis] == from[axis] * factor && std::has_single_bit(static_cast<uint64_t>(factor)) &&
        !aligns_corners(ours) && !aligns_corners(theirs))
      return same_rule || (nearest && from[axis].value() >= 3);
    return same_rule && !ours.has(ops::kZoom) &&
           (!ours.get(ops::kExactPositions) || (!nearest && ours.input(0).type == kFloat32));
  });
}

bool WriteBuiltin(ModelWriter& writer, const Node& node) {
  const Dims size = node.attributes.dims(ops::kSize);
  const bool nearest = node.op == &ops::kResizeNearest;
  using enum ops::Coordinates;
  for (const ops::Coordinates coordinates : {kAsymmetric, kAlignCorners, kHalfPixel}) {
    Node trial = node;
    trial.attributes = {{ops::kSize, size},
                        {ops::kCoordinates, coordinates},
                        {ops::kRounding, coordinates == kAsymmetric ? ops::Rounding::kDown
                                                                    : ops::Rounding::kHalfUp}};
    if (!ScalesAlike(writer, node, trial)) continue;
    const Attributes lowered = lowering::LowerResize(GraphNode(writer.graph(), trial));
    if (!PlacesAlike(GraphNode(writer.graph(), node), lowered.at(0).ints)) continue;
    writer.Write(nearest ? Code::RESIZE_NEAREST_NEIGHBOR : Code::RESIZE_BILINEAR,
                 {node.inputs[0], writer.Vector(size)}, node.outputs[0],
                 nearest ? MakeOptions(CreateResizeNearestNeighborOptions,
                                       coordinates == kAlignCorners, coordinates == kHalfPixel)
                         : MakeOptions(CreateResizeBilinearOptions, coordinates == kAlignCorners,
                                       coordinates == kHalfPixel));
    return true;
  }
  return false;
}

// The two neighbours of each output row or column, and the weight of each, from 0 to 1.
struct Neighbours {
  Neighbours(const NodeView& node, int own_axis) : axis(own_axis) {
    const Shape shape = node.output(0).shape;
    const auto positions = node.get(ops::kPositions).subspan(axis == 1 ? 0 : 2 * shape[1]);
    for (int32_t i = 0; i < shape[axis]; ++i) {
      const ResizePosition position{positions[2 * i], positions[2 * i + 1]};
      indices[0].push_back(position.index);
      indices[1].push_back(position.next());
      weights[1].push_back(std::ldexp(position.weight, -ResizePosition::kBits));
      weights[0].push_back(1 - weights[1].back());
    }
  }

  bool FitIn(int bits) const {
    return std::ranges::all_of(weights[1], [&](double weight) {
      return std::ldexp(weight, bits) == std::floor(std::ldexp(weight, bits));
    });
  }

  TensorId Gather(ModelWriter& writer, TensorId image, int side, TensorId into = kNoTensor) const {
    Dims shape = writer.dims(image);
    shape[axis] = static_cast<int32_t>(indices[side].size());
    return writer.Write(Code::GATHER, {image, writer.Vector(indices[side])},
                        into != kNoTensor ? into : writer.Like(image, shape),
                        MakeOptions(CreateGatherOptions, axis, 0));
  }

  // The weighted sum of `neighbour(0)` and `neighbour(1)`, times 2^bits.
  TensorId Blend(ModelWriter& writer, int bits,
                 const std::function<TensorId(int)>& neighbour) const {
    TensorId terms[2];
    for (const int side : {0, 1}) {
      const TensorId values = neighbour(side);
      std::vector<double> factors = weights[side];
      for (double& factor : factors) factor = std::ldexp(factor, bits);
      Shape shape = {1, 1, 1, 1};
      shape[axis] = static_cast<int32_t>(factors.size());
      terms[side] =
          WriteArithmetic(writer, Code::MUL, values, writer.ConstantLike(values, shape, factors),
                          writer.Like(values));
    }
    return WriteArithmetic(writer, Code::ADD, terms[0], terms[1], writer.Like(terms[0]));
  }

  int axis;
  Ints indices[2];
  std::vector<double> weights[2];
};

// sums / 2^shift, with halves going away from zero. QUANTIZE halves and rounds, then shifts and
// rounds again, so the sums must be even. TensorFlow Lite Micro has all of these kernels.
TensorId WriteByteShift(ModelWriter& writer, TensorId sums, int shift) {
  const TensorId scaled = writer.Write(Code::CAST, {sums}, writer.Like(sums));
  writer.graph()[scaled].quantization = {{1}, {0}};
  const TensorId codes = writer.Unquantized(kInt8, writer.dims(sums));
  writer.graph()[codes].quantization = {{std::ldexp(1.0F, shift)}, {0}};
  return writer.Write(Code::QUANTIZE, {scaled}, codes);
}

// The same for int64, which it cannot divide. A multiple of 2^shift is exact in float32.
TensorId WriteLongShift(ModelWriter& writer, TensorId sums, int shift) {
  const auto combine = [&](Code code, TensorId a, TensorId b) {
    return WriteArithmetic(writer, code, a, b, writer.Like(a));
  };
  const TensorId if_negative = WriteIfNegative(writer, sums);
  const TensorId nudged = combine(Code::ADD, combine(Code::ADD, sums, if_negative),
                                  writer.Scalar(sums, std::ldexp(1, shift - 1)));
  const TensorId multiple = combine(
      Code::SUB, nudged, WriteWithScalar(writer, Code::FLOOR_MOD, nudged, std::ldexp(1, shift)));
  const TensorId floats = WriteCodesAsFloat(writer, multiple);
  return combine(Code::MUL, floats, writer.Scalar(floats, std::ldexp(1, -shift)));
}

void Resize(ModelWriter& writer, const Node& node) {
  if (WriteBuiltin(writer, node)) return;
  const Dims image = writer.dims(node.inputs[0]);
  if (node.attributes.is_open() || image[1].is_open() || image[2].is_open())
    throw Error(ErrorKind::kOpenShape, "its positions are open");
  const Neighbours rows(GraphNode(writer.graph(), node), 1);
  const Neighbours columns(GraphNode(writer.graph(), node), 2);
  const TensorId input = node.inputs[0];
  if (rows.FitIn(0) && columns.FitIn(0)) {
    columns.Gather(writer, rows.Gather(writer, input, 0), 0, node.outputs[0]);
    return;
  }
  constexpr int kByteBits = ResizePosition::kByteBits;
  const DataType type = writer.type(input);
  const bool in_32_bits = type == kInt8 && rows.FitIn(kByteBits) && columns.FitIn(kByteBits);
  const DataType wide = type == kFloat32 ? kFloat32 : (in_32_bits ? kInt32 : kInt64);
  const int bits = type == kFloat32 ? 0 : (in_32_bits ? kByteBits + 1 : ResizePosition::kBits);
  TensorId result = rows.Blend(writer, bits, [&](int row) {
    const TensorId lines = rows.Gather(writer, input, row);
    return columns.Blend(writer, bits, [&](int column) {
      const TensorId corners = columns.Gather(writer, lines, column);
      if (wide == type) return corners;
      return writer.Write(Code::CAST, {corners}, writer.Unquantized(wide, writer.dims(corners)));
    });
  });
  if (wide != type)
    result = (in_32_bits ? WriteByteShift : WriteLongShift)(writer, result, 2 * bits);
  writer.Write(Code::CAST, {result}, node.outputs[0]);
}

}  // namespace

std::vector<Exporter> ResizeExporters() { return {{&ops::kResizeFamily, Resize}}; }

}  // namespace octavo::tflite
