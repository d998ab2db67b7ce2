#include "formats/onnx/conversions.h"

#include <algorithm>
#include <cmath>

#include "formats/onnx/translators.h"
#include "graph/ir/values.h"

namespace octavo::onnx {
namespace {

constexpr int32_t kUInt16Middle = 32768;
constexpr int32_t kUInt4Middle = 8;

CodeRange RangeOfCodes(const ElementType& type) {
  if (type.name == "uint16") return {0, UINT16_MAX};
  if (type.name == "uint4") return {0, 15};
  if (type.name == "int4") return {-8, 7};
  if (type.stored && IsCodeType(*type.stored)) return RangeOf(*type.stored);
  throw Error("quantizing to {} is not supported", type.name);
}

bool IsConstant(const NodeReader& node, const Scaling& scaling) {
  return node.graph()[scaling.scale].is_constant() &&
         (scaling.zero == kNoTensor || node.graph()[scaling.zero].is_constant());
}

// Whether one of our conversions can take it. Only a constant may have a scale for each channel.
bool IsPlain(const NodeReader& node, TensorId x, const Scaling& scaling) {
  return IsConstant(node, scaling) && scaling.block == 0 &&
         (node.dims(scaling.scale).elements() == 1 ||
          (node.graph()[x].is_constant() && node.rank(scaling.scale) == 1));
}

Quantization ReadScales(NodeReader& node, const Scaling& scaling, const Shape& shape) {
  Quantization quantization;
  for (const double scale : node.Numbers(scaling.scale, "scale")) {
    quantization.scales.push_back(static_cast<float>(scale));
  }
  if (scaling.zero != kNoTensor) {
    for (const double code : node.Numbers(scaling.zero, "zero point"))
      quantization.zero_points.push_back(SaturatingCast<int32_t>(static_cast<float>(code)));
  }
  Ints& zeros = quantization.zero_points;
  if (zeros.empty() || std::ranges::count(zeros, zeros[0]) == std::ssize(zeros)) zeros.resize(1);
  const size_t count = quantization.scales.size();
  if (count > 1) quantization.axis = ResolveAxis(scaling.axis, shape.rank());
  if ((count != 1 && (count == 0 || std::ssize(quantization.scales) != shape[quantization.axis])) ||
      (zeros.size() > 1 && zeros.size() != count)) {
    throw Error("{} scales and {} zero points do not fit axis {} of {}", count, zeros.size(),
                scaling.axis, ToString(shape));
  }
  return quantization;
}

TensorId QuantizeConstant(NodeReader& node, TensorId x, DataType type, CodeRange range,
                          const Quantization& quantization) {
  const Shape shape = node.shape(x);
  const QuantizationView view{quantization.scales, quantization.zero_points};
  const int64_t run = std::max<int64_t>(shape.elements(quantization.axis + 1, shape.rank()), 1);
  std::vector<double> values = node.Numbers(x, "input");
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / run % quantization.scales.size();
    values[i] = QuantizeValue(static_cast<float>(values[i]), view.scale(channel),
                              {view.zero_point(channel), range}, Ties::kToEven);
  }
  return node.ConstantLike(node.Temporary(type), shape, values);
}

// The shape of the scales of a tensor in blocks.
Dims BlocksOf(const NodeReader& node, TensorId x, const Scaling& scaling) {
  if (scaling.block < 1 || scaling.block > UINT16_MAX)
    throw Error("its block size is {}, expected 1 to {}", scaling.block, UINT16_MAX);
  Dims blocks = node.dims(x);
  Dim& extent = blocks[ResolveAxis(scaling.axis, blocks.rank())];
  extent = CeilDivide(extent, scaling.block);
  if (node.dims(scaling.scale).values() == blocks.values()) return blocks;
  throw Error("its scales have shape {}, expected {}",
              ToString(node.dims(scaling.scale), node.graph().axes),
              ToString(blocks, node.graph().axes));
}

// A scale or a zero point in float, in a shape that broadcasts to that of `x`.
Value Spread(NodeReader& node, TensorId parameter, TensorId x, const Scaling& scaling) {
  const Value values = Value(node, parameter).Cast(DataType::kFloat32);
  if (values.dims().elements() == 1) return values.Reshape({});
  const Dims shape = node.dims(x);
  const int axis = ResolveAxis(scaling.axis, shape.rank());
  if (scaling.block == 0) return node.rank(values) == 1 ? values.Along(axis, shape.rank()) : values;
  const Value blocks = Value(node, Positions(node, DataType::kInt32, shape[axis])) / scaling.block;
  return values.Like(node.Add(ops::kGather, {values.Reshape(BlocksOf(node, x, scaling)), blocks},
                              {{ops::kAxis, axis}}));
}

// No layer reads weights with a scale for each block, so they become float at once.
TensorId DequantizeBlocks(NodeReader& node, TensorId id, const Scaling& scaling) {
  const int32_t count = BlocksOf(node, id, scaling).elements().fixed();
  Tensor codes = node.graph()[id];
  codes.quantization = ReadScales(node, {scaling.scale, scaling.zero, 0}, {count});
  codes.quantization.axis = ResolveAxis(scaling.axis, codes.shape.rank());
  codes.quantization.granularity = Granularity::kBlock;
  codes.quantization.block = static_cast<uint16_t>(scaling.block);
  // ONNX Runtime's symmetric quantizer gives scales of either sign, which no tensor of ours has.
  const Floats scales = codes.quantization.scales;
  for (float& scale : codes.quantization.scales) scale = std::abs(scale);
  TensorView view = node.graph().View(node.graph().AddTensor(std::move(codes)));
  ThrowIfFailed(CheckTensor(view));
  view.quantization.scales = scales;
  return node.Constant(Shape(view.shape), ToReal(view, view.data));
}

void ShiftZeroPoints(Quantization& quantization, int32_t middle) {
  for (int32_t& zero : quantization.zero_points) zero = SaturateToInt32(int64_t{zero} - middle);
}

// Moves unsigned codes and their zero points into the signed type that our kernels take.
TensorId ToSigned(NodeReader& node, TensorId codes, const Scaling& scaling,
                  Quantization& quantization) {
  const std::map<TensorId, TensorId>& known = node.importer().signed_codes();
  if (const auto found = known.find(codes); found != known.end()) {
    ShiftZeroPoints(quantization, kUInt16Middle);
    return found->second;
  }
  const std::string type =
      DeclaredType(node, scaling.zero == kNoTensor ? codes : scaling.zero).name;
  const bool narrow = type == "uint4" && node.graph()[codes].is_constant();
  if (type != "uint16" && !narrow) return codes;
  const int32_t middle = narrow ? kUInt4Middle : kUInt16Middle;
  ShiftZeroPoints(quantization, middle);
  const Value plain(node, node.Rescaled(codes, {}));
  return narrow ? plain.Cast(DataType::kInt8) - middle : (plain - middle).Cast(DataType::kInt16);
}

TensorId QuantizeActivation(NodeReader& node, Value x, DataType type, CodeRange range,
                            Quantization quantization) {
  const bool shifted = type == DataType::kInt32;
  if (shifted) {
    ShiftZeroPoints(quantization, kUInt16Middle);
  } else if (range != RangeOf(type)) {
    const float scale = quantization.scales[0];
    x = x.Clip(DequantizeValue(range.min, scale, quantization.zero_points[0]),
               DequantizeValue(range.max, scale, quantization.zero_points[0]));
  }
  const TensorId codes =
      node.Add(ops::kQuantize, {x}, {{ops::kTies, Ties::kToEven}},
               node.Temporary(shifted ? DataType::kInt16 : type, std::move(quantization)));
  if (!shifted) return codes;
  const TensorId plain = x.Like(codes).Cast(type) + kUInt16Middle;
  node.importer().signed_codes()[plain] = codes;
  return plain;
}

}  // namespace

Scaling ReadScaling(NodeReader& node, size_t index, int axis) {
  return {node.Input(index), node.OptionalInput(index + 1), axis};
}

ElementType DeclaredType(const NodeReader& node, TensorId id) {
  const ElementType* widened = node.importer().WidenedFrom(id);
  return widened != nullptr ? *widened : ElementType{Name(node.type(id)), node.type(id), true};
}

TensorId Dequantize(NodeReader& node, TensorId codes, const Scaling& scaling) {
  if (scaling.block != 0 && node.graph()[codes].is_constant() && IsConstant(node, scaling))
    return DequantizeBlocks(node, codes, scaling);
  if (IsPlain(node, codes, scaling)) {
    Quantization quantization = ReadScales(node, scaling, Shape(node.graph()[codes].shape));
    codes = ToSigned(node, codes, scaling, quantization);
    return node.Dequantized(node.Rescaled(codes, quantization));
  }
  Value steps = Value(node, codes).Cast(DataType::kFloat32);
  if (scaling.zero != kNoTensor) steps = steps - Spread(node, scaling.zero, codes, scaling);
  return steps * Spread(node, scaling.scale, codes, scaling);
}

TensorId Quantize(NodeReader& node, TensorId x, const Scaling& scaling,
                  const ElementType& otherwise) {
  const ElementType declared =
      scaling.zero == kNoTensor ? otherwise : DeclaredType(node, scaling.zero);
  const CodeRange range = RangeOfCodes(declared);
  const DataType type = declared.stored.value_or(DataType::kUInt8);
  const Value real = Value(node, x).Cast(DataType::kFloat32);
  if (IsPlain(node, x, scaling)) {
    const Quantization quantization = ReadScales(node, scaling, Shape(node.graph()[x].shape));
    if (node.graph()[x].is_constant()) return QuantizeConstant(node, x, type, range, quantization);
    return QuantizeActivation(node, real, type, range, quantization);
  }
  Value steps = (real / Spread(node, scaling.scale, x, scaling)).Apply(ops::kRound);
  if (scaling.zero != kNoTensor) steps = steps + Spread(node, scaling.zero, x, scaling);
  return steps.Clip(static_cast<float>(range.min), static_cast<float>(range.max)).Cast(type);
}

}  // namespace octavo::onnx
