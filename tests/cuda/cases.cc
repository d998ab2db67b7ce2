#include "tests/cuda/cases.h"

#include <cmath>
#include <limits>

#include "graph/recurrent/build.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/kernels/seeded_maker.h"
#include "tests/support/graphs.h"

namespace octavo::testing {
namespace {

class Maker : SeededMaker {
 public:
  explicit Maker(uint32_t seed) : SeededMaker(seed) {}

  KernelCase Extra(uint32_t kind) {
    type_ = std::array{DataType::kInt8, DataType::kUInt8, DataType::kInt16}[Between(0, 2)];
    const Quantization codes = Codes(type_ == DataType::kInt16 ? 0.0004F : 0.1F);
    Shape shape = {Between(2, 5), Between(2, 9), Between(0, 1) == 0 ? Between(2, 100) : Channels()};
    if ((kind == 1 || kind == 2) && Between(0, 2) == 0) shape = {1, 3, Between(100, 1100)};
    const int32_t axis = Between(0, 2);
    if (kind == 0) return FakeQuant(shape, axis);
    if (kind >= 16) return Tuned(kind - 16, codes);
    if (kind >= kLstmKind) return Recurrent(kind == kLstmKind ? ops::kLstm : ops::kGru);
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

 private:
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, static_cast<int32_t>(choices.size()) - 1)];
  }

  // Mostly whole chunks, and otherwise each narrower unit.
  int32_t Channels() { return OneOf({3, 6, 12, 8, 24, 16, 16, 32, 48, 96}); }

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

  // Shapes on both sides of the conditions for wide loads and tuned arithmetic.
  KernelCase Tuned(uint32_t kind, const Quantization& codes) {
    const Shape image = {Between(1, 3), Between(3, 9), Between(3, 9), Channels()};
    const Shape maybe_ragged = OneOf<Shape>({image, {3, 5, 7, Between(1, 7)}});
    switch (kind) {
      case 0: return Pool(ops::kMaxPool, image, codes);
      case 1: return Pool(ops::kAveragePool, image, codes);
      case 2: return SumOverPixels(codes);
      case 3: return Quantize(maybe_ragged);
      case 4: return Convert(maybe_ragged, codes);
      case 5: return Binary(OneOf({&ops::kAdd, &ops::kAdd, &ops::kSub}), image, codes);
      case 6:
        return Binary(OneOf({&ops::kMul, &ops::kMul, &ops::kPrelu, &ops::kMaximum, &ops::kMinimum}),
                      image, codes);
      case 7: return WideUnary(maybe_ragged);
      case 8:
        return Finish(*OneOf({&ops::kResizeBilinear, &ops::kResizeNearest}),
                      {Input(type_, image, codes)}, codes,
                      {{ops::kSize, Ints{Between(1, 12), Between(1, 12)}},
                       {ops::kCoordinates, Ints{Between(0, 2)}}});
      case 9: return Transpose(AnyType(codes));
      case 10: return Pad(image, AnyType(codes));
      default: return Rearrange(image, AnyType(codes));
    }
  }

  // May change the type to a wider one, which has no quantization.
  Quantization AnyType(const Quantization& codes) {
    if (Between(0, 2) != 0) return codes;
    type_ = OneOf({DataType::kInt32, DataType::kInt32, DataType::kInt64});
    return {};
  }

  KernelCase Pool(const Operator& op, const Shape& image, const Quantization& codes) {
    const bool global = Between(0, 3) == 0;
    Attributes attributes{
        {ops::kWindowSize,
         global ? Ints{image[1], image[2]} : Ints{Between(1, image[1]), Between(1, image[2])}},
        {ops::kStrides, Ints{Between(1, 2), Between(1, 2)}},
        {ops::kSamePadding, !global && Between(0, 1) == 0}};
    if (Between(0, 1) == 0) attributes.Set(ops::kClamp, Floats{-1, 6});
    return Finish(op, {Input(type_, image, codes)}, codes, attributes);
  }

  KernelCase SumOverPixels(const Quantization& codes) {
    const Shape shape = OneOf<Shape>({{1, 7, 7, 72},
                                      {3, 5, 3, 24},
                                      {2, 2, 4, 264},
                                      {1, 47, 45, 8},
                                      {2, 13, 11, 16},
                                      {2, 7, 7, 12}});
    const bool mean = Between(0, 2) != 0;
    return Finish(mean ? ops::kMean : ops::kSum, {Input(type_, shape, codes)},
                  Codes(codes.scales[0] * (mean ? 0.7F : 200)), {{ops::kAxes, Ints{1, 2}}});
  }

  // Halves of a step, the floats on either side of them, and values beyond every range.
  KernelCase Quantize(const Shape& shape) {
    using Limits = std::numeric_limits<float>;
    const float scale = OneOf({0.25F, 0.1F});
    const TensorId x = Input(DataType::kFloat32, shape, {});
    Floats values(shape.elements());
    for (float& value : values) {
      const int32_t reach = OneOf({1, 300, 70000});
      value = static_cast<float>(Between(-reach, reach)) / 2 * scale;
      value = std::nextafter(value, OneOf({value, value, -1e9F, 1e9F}));
      if (Between(0, 19) == 0)
        value = OneOf({-1.0F, 1.0F}) * OneOf({Limits::quiet_NaN(), Limits::infinity(),
                                              Limits::max(), Limits::denorm_min(), 3e9F, 0.0F});
    }
    inputs_.back() = ToBytes(values);
    return Finish(ops::kQuantize, {x}, Codes(scale), {{ops::kTies, Ints{Between(0, 1)}}});
  }

  KernelCase Convert(const Shape& shape, Quantization codes) {
    if (Between(0, 1) == 0) {
      const TensorId x = Input(type_, shape, codes);
      type_ = OneOf({DataType::kInt8, DataType::kUInt8, DataType::kInt16});
      return Finish(ops::kRequantize, {x},
                    Codes(codes.scales[0] * OneOf({0x1p-20F, 0.01F, 0.7F, 2.0F, 256.0F})));
    }
    if (Between(0, 1) == 0) {
      codes.axis = Between(1, 3);
      for (int32_t i = 1; i < shape[codes.axis]; ++i) {
        codes.scales.push_back(codes.scales.back() * 1.1F);
        codes.zero_points.push_back(Codes(1).zero_points[0]);
      }
    }
    const TensorId x = Input(type_, shape, codes);
    type_ = DataType::kFloat32;
    return Finish(ops::kDequantize, {x}, {});
  }

  KernelCase WideUnary(const Shape& shape) {
    type_ = DataType::kInt16;
    const TensorId x = Input(type_, shape, Codes(0.0004F));
    if (Between(0, 1) == 0) return Finish(*OneOf({&ops::kTanh, &ops::kSin}), {x}, Codes(0x1p-15F));
    return Finish(ops::kLeakyRelu, {x}, Codes(OneOf({0.0003F, 0.0008F})),
                  {{ops::kAlpha, Floats{OneOf({0.0F, 0.2F, -0.5F})}}});
  }

  KernelCase Binary(const Operator* op, const Shape& image, const Quantization& codes) {
    if (Between(0, 2) == 0 && type_ != DataType::kInt16) {
      type_ = DataType::kInt16;
      return Binary(op, image, Codes(0.0004F));
    }
    const Shape other = OneOf<Shape>({image,
                                      image,
                                      {1},
                                      {image[3]},
                                      {image[0], 1, 1, image[3]},
                                      {image[0], 1, 1, 1},
                                      {image[2], 1}});
    const bool same = op->rule.output == OutputRange::kSameAsInputs;
    const auto near = [&] {
      return same ? codes : Codes(codes.scales[0] * OneOf({0.3F, 1.0F, 2.0F, 8.0F}));
    };
    std::vector operands = {Input(type_, image, codes), Input(type_, other, near())};
    if (Between(0, 2) == 0) std::swap(operands[0], operands[1]);
    return Finish(*op, operands, near());
  }

  KernelCase Transpose(const Quantization& codes) {
    const bool planes = Between(0, 1) == 0;
    const Shape shape = planes ? Shape{Between(1, 3), 3, OneOf({4, 16, 16}), Between(1, 9)}
                               : Shape{2, Between(16, 40), Between(1, 2), Between(16, 70)};
    const Ints order =
        planes ? Ints{0, 2, 3, 1} : OneOf<Ints>({{0, 2, 3, 1}, {0, 3, 1, 2}, {3, 2, 0, 1}});
    return Finish(ops::kTranspose, {Input(type_, shape, codes)}, codes,
                  {{ops::kPermutation, order}});
  }

  KernelCase Pad(const Shape& image, const Quantization& codes) {
    const int32_t mode = OneOf({0, 0, 0, 1, 2, 3});
    Ints amounts(8);
    for (int i = 2; i < 8; ++i) amounts[i] = OneOf({0, 0, 1, 2});
    if (Between(0, 3) != 0) amounts[6] = amounts[7] = mode == 0 ? OneOf({0, 16}) : 0;
    std::vector operands = {Input(type_, image, codes)};
    if (mode == 0 && Between(0, 2) != 0) operands.push_back(Input(type_, {1}, codes));
    return Finish(ops::kPad, operands, codes,
                  {{ops::kAmounts, amounts}, {ops::kPadMode, Ints{mode}}});
  }

  KernelCase Rearrange(Shape image, const Quantization& codes) {
    const TensorId x = Input(type_, image, codes);
    switch (Between(0, 3)) {
      case 0: return Finish(ops::kTranspose, {x}, codes, {{ops::kPermutation, Ints{0, 2, 1, 3}}});
      case 1:
        return Finish(
            ops::kSlice, {x}, codes,
            {{ops::kRanges, Ints{0, 9, 1, -1, 0, -1, 1, 9, 2, OneOf({0, image[3] / 2}), 99, 1}}});
      case 2:
        return Finish(ops::kGather,
                      {x, AddConstant(graph_, {"indices", DataType::kInt32, {3}}, Ints{-1, 0, 1})},
                      codes, {{ops::kAxis, Between(1, 2)}});
      default:
        image[3] = Channels();
        return Finish(ops::kConcat, {x, Input(type_, image, codes)}, codes, {{ops::kAxis, 3}});
    }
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
    const auto length = [&](int32_t most) {
      return maybe() != 0 ? Between(1, most) : OneOf({16, 32, 80});
    };
    const int32_t features = Between(0, 5) == 0 ? 272 : length(70);
    const int32_t cells = Between(0, 6) == 0 ? OneOf({144, 260}) : length(40);
    const bool projected = lstm && maybe() != 0;
    const bool peepholes = lstm && maybe() != 0;
    const bool normalized = lstm && maybe() != 0;
    const int32_t width = projected ? length(40) : cells;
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

  DataType type_ = DataType::kInt8;
};

}  // namespace

KernelCase MakeExtraCase(uint32_t seed) { return Maker(seed).Extra(seed % kExtraCaseKinds); }

Bytes SeededBytes(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Bytes bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

}  // namespace octavo::testing
