#include "tests/cuda/cases.h"

#include <random>

#include "quantizer/error.h"
#include "runtime/ops/all.h"
#include "tests/support/graphs.h"

namespace octavo::testing {
namespace {

class Maker {
 public:
  explicit Maker(uint32_t seed) : random_(seed) {}

  KernelCase Extra(uint32_t kind) {
    type_ = std::array{DataType::kInt8, DataType::kUInt8, DataType::kInt16}[Between(0, 2)];
    const Quantization codes = Codes(type_ == DataType::kInt16 ? 0.0004F : 0.1F);
    const Shape shape = {Between(2, 5), Between(2, 9), Between(2, 100)};
    const int32_t axis = Between(0, 2);
    if (kind == 0) return FakeQuant(shape, axis);
    const TensorId x = Input(type_, shape, codes);
    const bool wide = type_ == DataType::kInt16;
    const CodeRange range = RangeOf(type_);
    switch (kind) {
      case 1:
        return Finish(ops::kSoftmax, {x}, {{wide ? 0x1p-15F : 0x1p-8F}, {wide ? 0 : range.min}});
      case 2:
        return Finish(ops::kLogSoftmax, {x}, {{wide ? 0x1p-11F : 0x1p-4F}, {wide ? 0 : range.max}});
      case 3:
        return Finish(Between(0, 1) == 0 ? ops::kReduceMax : ops::kReduceMin, {x}, codes,
                      {{ops::kAxes, Ints{axis}}});
      case 4:
        return Finish(ops::kSum, {x}, Codes(codes.scales[0] * 20), {{ops::kAxes, Ints{0, 2}}});
      case 5:
        type_ = Between(0, 1) == 0 ? DataType::kInt32 : DataType::kInt64;
        return Finish(Between(0, 1) == 0 ? ops::kArgMax : ops::kArgMin, {x}, {},
                      {{ops::kAxis, Ints{axis}}});
      case 6: return Finish(ops::kTranspose, {x}, codes, {{ops::kPermutation, Ints{2, 0, 1}}});
      case 7:
        return Finish(ops::kSlice, {x}, codes, {{ops::kRanges, Ints{1, 9, 1, 0, 9, 2, -1, 0, -3}}});
      case 8: {
        Shape other = shape;
        other[axis] = Between(1, 4);
        return Finish(ops::kConcat, {x, Input(type_, other, codes), x}, codes,
                      {{ops::kAxis, Ints{axis}}});
      }
      case 9:
        return Finish(
            ops::kPad, {x}, codes,
            {{ops::kAmounts, Ints{1, 0, 0, 1, 1, 1}}, {ops::kPadMode, Ints{Between(0, 3)}}});
      case 10: {
        const TensorId indices =
            AddConstant(graph_, {"indices", DataType::kInt64, {3}},
                        std::vector<int64_t>{-1, 0, Between(0, shape[axis] - 1)});
        return Finish(ops::kGather, {x, indices}, codes, {{ops::kAxis, Ints{axis}}});
      }
      case 11: {
        const Operator* op = std::array<const Operator*, 3>{&ops::kSquaredDifference, &ops::kDiv,
                                                            &ops::kPrelu}[Between(0, 2)];
        return Finish(*op, {x, Input(type_, {shape[1], 1}, codes)}, Codes(codes.scales[0] * 3));
      }
      case 12:
        return Finish(ops::kMatMul, {x, Input(type_, {shape[2], Between(1, 70)}, codes)},
                      Codes(codes.scales[0] * 100));
      default: return Finish(ops::kTile, {x}, codes, {{ops::kRepeats, Ints{2, 1, 3}}});
    }
  }

  KernelCase Large() {
    const TensorId x = Input(type_, {2, 65, 63, 16}, Codes(0.05F));
    const Shape filter = {139, 3, 2, 16};
    const TensorId weights = AddConstant(graph_, {"weights", type_, filter, {{0.01F}, {0}}},
                                         SeededBytes(filter.elements(), 2));
    return Finish(ops::kConv, {x, weights}, Codes(0.6F), {{ops::kSamePadding, Ints{1}}});
  }

 private:
  int32_t Between(int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random_() % (high - low + 1));
  }

  Quantization Codes(float scale) {
    const CodeRange range = RangeOf(type_);
    return {{scale}, {type_ == DataType::kInt16 ? 0 : Between(range.min + 64, range.max - 64)}};
  }

  TensorId Input(DataType type, const Shape& shape, const Quantization& codes) {
    inputs_.push_back(SeededBytes(ByteSize(type, shape), random_()));
    return AddInput(graph_, {fmt::format("input_{}", inputs_.size()), type, shape, codes});
  }

  TensorId Reals(const Shape& shape, float low, float high) {
    const TensorId id = Input(DataType::kFloat32, shape, {});
    inputs_.back() = ToBytes(RandomFloats(shape.elements(), random_(), low, high));
    return id;
  }

  KernelCase FakeQuant(const Shape& shape, int32_t axis) {
    type_ = DataType::kFloat32;
    std::vector operands = {Reals(shape, -5, 4)};
    Attributes attributes{{ops::kBits, Ints{Between(2, 16)}}, {ops::kNarrow, Ints{Between(0, 1)}}};
    const int32_t source = Between(0, 2);
    if (source == 1) attributes.Set(ops::kRange, Floats{-1.3F, 2.9F});
    if (source == 2) {
      operands.insert(operands.end(), {Reals({shape[axis]}, -4, -1), Reals({shape[axis]}, 0, 4)});
      attributes.Set(ops::kAxis, Ints{axis});
    }
    return Finish(ops::kFakeQuant, operands, {}, attributes);
  }

  KernelCase Finish(const Operator& op, const std::vector<TensorId>& operands,
                    const Quantization& codes, const Attributes& attributes = {}) {
    graph_.outputs = {AddNode(graph_, op, operands, {"result", type_, {}, codes}, attributes)};
    const Tensor& input = graph_[operands[0]];
    return {fmt::format("{} {}{}", op.name, Name(input.type), ToString(input.shape)),
            Compile(graph_), inputs_};
  }

  std::mt19937 random_;
  DataType type_ = DataType::kInt8;
  Graph graph_;
  std::vector<Bytes> inputs_;
};

}  // namespace

KernelCase MakeExtraCase(uint32_t seed) { return Maker(seed).Extra(seed % kExtraCaseKinds); }

KernelCase MakeLargeCase() { return Maker(0).Large(); }

Bytes SeededBytes(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Bytes bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

}  // namespace octavo::testing
