#include "tests/cuda/cases.h"

#include <random>

#include "graph/recurrent/build.h"
#include "runtime/ops/all.h"
#include "support/error.h"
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
    if (kind >= 14) return Recurrent(kind == 14 ? ops::kLstm : ops::kGru);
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
                      {{ops::kAxis, axis}});
      case 6: return Finish(ops::kTranspose, {x}, codes, {{ops::kPermutation, Ints{2, 0, 1}}});
      case 7:
        return Finish(ops::kSlice, {x}, codes, {{ops::kRanges, Ints{1, 9, 1, 0, 9, 2, -1, 0, -3}}});
      case 8: {
        Shape other = shape;
        other[axis] = Between(1, 4);
        return Finish(ops::kConcat, {x, Input(type_, other, codes), x}, codes,
                      {{ops::kAxis, axis}});
      }
      case 9:
        return Finish(
            ops::kPad, {x}, codes,
            {{ops::kAmounts, Ints{1, 0, 0, 1, 1, 1}}, {ops::kPadMode, Ints{Between(0, 3)}}});
      case 10: {
        const TensorId indices =
            AddConstant(graph_, {"indices", DataType::kInt64, {3}},
                        std::vector<int64_t>{-1, 0, Between(0, shape[axis] - 1)});
        return Finish(ops::kGather, {x, indices}, codes, {{ops::kAxis, axis}});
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
    return Finish(ops::kConv, {x, weights}, Codes(0.6F), {{ops::kSamePadding, true}});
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
    Attributes attributes{{ops::kBits, Between(2, 16)}, {ops::kNarrow, Ints{Between(0, 1)}}};
    const int32_t source = Between(0, 2);
    if (source == 1) attributes.Set(ops::kRange, Floats{-1.3F, 2.9F});
    if (source == 2) {
      operands.insert(operands.end(), {Reals({shape[axis]}, -4, -1), Reals({shape[axis]}, 0, 4)});
      attributes.Set(ops::kAxis, axis);
    }
    return Finish(ops::kFakeQuant, operands, {}, attributes);
  }

  KernelCase Recurrent(const Operator& op) {
    if (type_ == DataType::kUInt8) type_ = DataType::kInt8;
    const bool lstm = &op == &ops::kLstm;
    const auto maybe = [&] { return Between(0, 1); };
    const float unit = type_ == DataType::kInt16 ? 0x1p-15F : 0x1p-7F;
    const int32_t batch = Between(2, 3);
    const int32_t features = Between(1, 70);
    const int32_t cells = Between(0, 4) == 0 ? 260 : Between(1, 40);
    const bool projected = lstm && maybe() != 0;
    const bool peepholes = lstm && maybe() != 0;
    const bool normalized = lstm && maybe() != 0;
    const int32_t width = projected ? Between(1, 40) : cells;
    const int32_t time_major = maybe();
    const int32_t reset_after = lstm ? 0 : maybe();
    const Quantization hidden = Codes(unit);
    const auto parameter = [&](DataType type, const Shape& shape) {
      const Tensor tensor{
          fmt::format("t{}", graph_.tensors.size()),
          type,
          shape,
          {{type == DataType::kInt16 ? 0x1p-15F : (type == DataType::kInt4 ? 0.03F : 0.002F)},
           {0}}};
      if (type != DataType::kInt32)
        return AddConstant(graph_, tensor, SeededBytes(ByteSize(type, shape), random_()));
      Ints values(shape[0]);
      for (int32_t& value : values) value = Between(-9000, 9000);
      return AddConstant(graph_, tensor, values);
    };
    RecurrentInputs inputs;
    inputs[ops::kSequence] =
        Input(type_, time_major != 0 ? Shape{3, batch, features} : Shape{batch, 3, features},
              Codes(unit));
    if (lstm) inputs[ops::kFirstHidden] = Input(type_, {batch, width}, hidden);
    inputs[ops::kFirstCell] =
        Input(DataType::kInt16, {batch, cells}, {{lstm ? 0x1p-13F : 0x1p-15F}, {0}});
    for (int gate = lstm ? maybe() : ops::kForgetGate; gate < ops::kGateCount; ++gate) {
      inputs[ops::kInputWeights + gate] =
          parameter(maybe() != 0 ? DataType::kInt8 : DataType::kInt4, {cells, features});
      inputs[ops::kRecurrentWeights + gate] = parameter(DataType::kInt8, {cells, width});
      if (peepholes && gate != ops::kCandidate)
        inputs[ops::kPeepholes + gate] = parameter(DataType::kInt16, {cells});
      if (normalized) inputs[ops::kNormWeights + gate] = parameter(DataType::kInt16, {cells});
      if (maybe() != 0) inputs[ops::kGateBiases + gate] = parameter(DataType::kInt32, {cells});
    }
    if (projected) inputs[ops::kProjection] = parameter(DataType::kInt8, {width, cells});
    if (reset_after != 0)
      inputs[ops::kCandidateRecurrentBias] = parameter(DataType::kInt32, {cells});
    const bool wide = maybe() != 0;
    Builder builder(graph_, "cell");
    const auto [sequence, last, state] =
        AddRecurrent(builder, op, inputs,
                     {{ops::kTimeMajor, Ints{time_major}},
                      {ops::kReverse, Ints{maybe()}},
                      {ops::kResetAfter, Ints{reset_after}},
                      {ops::kInnerScales,
                       Floats{0x1p-12F, 0x1p-12F, 0x1p-12F, 0x1p-12F, wide ? 0x1p-15F : 0x1p-7F}},
                      {ops::kHiddenCodes, wide ? Ints{0, 16} : Ints{Between(-9, 9), 8}}},
                     graph_.AddTensor({"result", type_, {}, hidden}));
    graph_.outputs = {sequence, last, state};
    return {fmt::format("{} {} of {} cells", op.name, Name(type_), cells), Compile(graph_),
            inputs_};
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
