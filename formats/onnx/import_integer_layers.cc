// Products of codes whose result is not quantized: those of dynamic quantization, and layers whose
// weights alone have few bits.

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>

#include "formats/onnx/conversions.h"
#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

// Operand 0 or 1, less its zero point, in float. Several zero points run along `axis`.
Value Centred(NodeReader& node, size_t index, int axis) {
  const TensorId codes = node.Input(index);
  if (ElementBits(node.type(codes)) != 8)
    throw Error("an input of {} is not supported", Name(node.type(codes)));
  const Value x = Value(node, codes).Cast(DataType::kFloat32);
  const TensorId given = node.OptionalInput(index + 2);
  if (given == kNoTensor) return x;
  const Value zero = x.Like(given).Cast(DataType::kFloat32);
  if (zero.dims().elements() == 1) return x - zero.Reshape({});
  return x - (node.rank(zero) == 1 ? zero.Along(axis, node.rank(x)) : zero);
}

// Sums of `depth` products with `right`, in int32. Float sums of whole numbers are exact up to
// 2^24, so `right` is cut into digits that are small enough, and each has a product of its own.
void SumExactly(NodeReader& node, const Value& right, const Dim& depth,
                const std::function<TensorId(TensorId)>& multiply) {
  constexpr int32_t kLargest = 255;
  const auto base = static_cast<int32_t>(
      std::bit_floor(static_cast<uint32_t>((1 << 24) / kLargest / std::max(depth.fixed(), 1))));
  if (base < 2) throw Error("sums of {} products are not supported", depth.fixed());
  const auto sums = [&](const Value& digits) {
    return right.Like(multiply(digits)).Cast(DataType::kInt32);
  };
  std::vector<Value> lower;
  Value rest = right;
  for (int32_t reach = kLargest + 1; reach > base; reach /= base) {
    lower.push_back(sums(rest.Apply(ops::kFloorMod, base)));
    rest = rest.Apply(ops::kFloorDiv, base);
  }
  Value total = sums(rest);
  for (const Value& part : std::views::reverse(lower)) total = total * base + part;
  node.SetOutput(total);
}

void TranslateMatMulInteger(NodeReader& node) {
  const Value left = Centred(node, 0, -2);
  const Value right = Centred(node, 1, -1);
  // Attention's products have an open depth, so the digits are those for the longest.
  constexpr int32_t kOpenDepth = 4096;
  Dim depth = left.dims().last();
  const Value checked =
      depth.is_open() ? left.Like(node.Require(left, Less(depth, kOpenDepth + 1))) : left;
  if (depth.is_open()) depth = kOpenDepth;
  SumExactly(node, right, depth, [&](TensorId digits) { return Multiply(node, checked, digits); });
}

void TranslateConvInteger(NodeReader& node) {
  const Value x = Centred(node, 0, 1);
  const Value filter = Centred(node, 1, 0);
  SumExactly(node, filter,
             filter.dims().elements(std::min(1, node.rank(filter)), node.rank(filter)),
             [&](TensorId digits) { return Convolve(node, x, digits, kNoTensor); });
}

// As RestoreDynamicLayers does, this leaves the input unrounded.
void TranslateDynamicQuantizeMatMul(NodeReader& node) {
  const TensorId weights =
      Dequantize(node, node.Input(1), {node.Input(2), node.OptionalInput(3), -1});
  node.SetOutput(PlusOptional(node, Multiply(node, node.Input(0), weights), node.OptionalInput(4)));
}

void TranslateMatMulIntegerToFloat(NodeReader& node) {
  const TensorId left = Dequantize(node, node.Input(0), {node.Input(2), node.OptionalInput(4), -2});
  const TensorId right =
      Dequantize(node, node.Input(1), {node.Input(3), node.OptionalInput(5), -1});
  node.SetOutput(PlusOptional(node, Multiply(node, left, right), node.OptionalInput(6)));
}

// A uint8 constant that holds rows of small codes, from the lowest bit of each byte up.
class PackedRows {
 public:
  PackedRows(NodeReader& node, TensorId id, const char* role, int32_t rows, int64_t length,
             int32_t bits)
      : data_(node.graph()[id].data), row_bytes_((length * bits + 7) / 8), bits_(bits) {
    const Tensor& tensor = node.graph()[id];
    if (!tensor.is_constant() || tensor.type != DataType::kUInt8 ||
        tensor.shape.elements() != rows * row_bytes_)
      throw Error("its {} must be a constant of {} uint8 values", role, rows * row_bytes_);
  }

  int32_t operator()(int32_t row, int64_t column) const {
    const std::byte stored = (*data_)[row * row_bytes_ + column * bits_ / 8];
    return std::to_integer<int32_t>(stored >> column * bits_ % 8) & ((1 << bits_) - 1);
  }

 private:
  ConstantData data_;
  int64_t row_bytes_;
  int32_t bits_;
};

// The zero point of each block of each output.
std::vector<double> ReadBlockZeros(NodeReader& node, int32_t outputs, int32_t blocks,
                                   int32_t bits) {
  const TensorId given = node.OptionalInput(3);
  std::vector<double> zeros(size_t{1} * outputs * blocks, 1 << (bits - 1));
  if (given == kNoTensor) return zeros;
  if (node.type(given) == DataType::kFloat32) return node.Numbers(given, "zero points");
  const PackedRows packed(node, given, "zero points", outputs, blocks, bits);
  for (size_t i = 0; i < zeros.size(); ++i)
    zeros[i] = packed(static_cast<int32_t>(i / blocks), static_cast<int64_t>(i % blocks));
  return zeros;
}

// No layer reads weights with a scale for each block, so they become float at once.
void TranslateMatMulNBits(NodeReader& node) {
  node.Ignore("accuracy_level");  // It allows the input to be rounded.
  const int32_t depth = node.Int("K");
  const int32_t outputs = node.Int("N");
  const int32_t bits = node.Int("bits", 4);
  const int32_t block = node.Int("block_size");
  if (bits != 2 && bits != 4 && bits != 8) throw Error("{} bits are not supported", bits);
  if (std::min({depth, outputs, block}) < 1) throw Error("K, N and block_size must be positive");
  const int32_t blocks = (depth - 1) / block + 1;
  const PackedRows codes(node, node.Input(1), "weights", outputs, int64_t{blocks} * block, bits);
  const std::vector<double> scales = node.Numbers(node.Input(2), "scales");
  const std::vector<double> zeros = ReadBlockZeros(node, outputs, blocks, bits);
  if (scales.size() != size_t{1} * outputs * blocks || zeros.size() != scales.size()) {
    throw Error("it has {} scales and {} zero points, expected {} of each", scales.size(),
                zeros.size(), int64_t{outputs} * blocks);
  }
  node.importer().budget().Require(sizeof(float) * outputs * depth);
  Floats weights;
  for (int32_t output = 0; output < outputs; ++output) {
    for (int32_t k = 0; k < depth; ++k) {
      const size_t own = size_t{1} * output * blocks + k / block;
      weights.push_back(static_cast<float>((codes(output, k) - zeros[own]) * scales[own]));
    }
  }
  std::vector operands = {node.Input(0), node.Constant({outputs, depth}, weights)};
  if (const TensorId bias = node.OptionalInput(5); bias != kNoTensor) operands.push_back(bias);
  node.SetOutput(node.Add(ops::kFullyConnected, operands, {{ops::kKeepDims, true}}));
}

}  // namespace

Translators IntegerLayerTranslators() {
  return {
      {"ConvInteger", TranslateConvInteger},
      {"MatMulInteger", TranslateMatMulInteger},
      {"com.microsoft.DynamicQuantizeMatMul", TranslateDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", TranslateMatMulIntegerToFloat, kTakesCodes},
      {"com.microsoft.MatMulNBits", TranslateMatMulNBits},
  };
}

}  // namespace octavo::onnx
