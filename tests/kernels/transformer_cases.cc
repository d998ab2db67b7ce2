#include "tests/kernels/transformer_cases.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/format.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/kernels/seeded_maker.h"
#include "tests/support/graphs.h"

namespace octavo::testing {
namespace {

using enum DataType;

class Maker : SeededMaker {
 public:
  explicit Maker(uint32_t seed) : SeededMaker(seed), extreme_(OneIn(6)) {}

  KernelCase Attention() {
    const DataType type = Pick({kFloat32, kFloat32, kInt8, kInt16});
    const int32_t batch = Between(1, 2);
    const int32_t heads = Between(1, 3);
    const bool joined = OneIn(4);
    const int32_t keys = Pick({1, 2, 7, 15, 16, 17, 31, 32, 33, 49, 64, 65, joined ? 70 : 300});
    const int32_t rows = joined ? keys : Pick({1, 3, 4, 5, 6, 7, 13});
    const int32_t depth = Pick({1, 3, 8, 16, 17, 32, 33, 64, 80});
    const int32_t width = joined || OneIn(2) ? depth : Pick({1, 5, 16, 47, 72});
    // Small operands make flat rows, whose weights must be halved.
    const float size = Pick({0.01F, 1.0F, 4.0F, 3000.0F});
    std::vector<TensorId> inputs(5, kNoTensor);
    inputs[ops::kQuery] = Input(type, {batch, rows, heads * depth * (joined ? 3 : 1)}, size);
    if (!joined) {
      inputs[ops::kKey] = Input(type, {batch, keys, heads * depth}, 2);
      inputs[ops::kValue] = Input(type, {batch, keys, heads * width}, size);
    }
    const auto broadcast = [&] {
      return Shape{Pick({1, batch}), Pick({1, heads}), Pick({1, rows}), keys};
    };
    if (!OneIn(4)) inputs[ops::kMask] = Mask(broadcast());
    if (OneIn(3)) inputs[ops::kScoreBias] = Input(type, broadcast(), 5);
    Attributes attributes{{ops::kHeads, heads},
                          {ops::kScoreScale, 1 / std::sqrt(static_cast<float>(depth))},
                          {ops::kEmptyRows, Ints{Between(0, 2)}}};
    if (type == kFloat32 && !OneIn(3)) attributes.Set(ops::kInIntegers, true);
    return Finish(
        Add(ops::kAttention, inputs, attributes, type, Scale(type, size * Pick({1.0F, 0.1F}))));
  }

  KernelCase RowGroup() {
    const bool dense = !OneIn(3);
    const bool large = dense && OneIn(8);
    const int32_t channels = large ? Between(380, 520) : Channels();
    TensorId x = Input(kFloat32,
                       dense ? Shape{Between(1, 2), Pick({1, 2, 5, 7, 8, 13, 25}), channels}
                             : Shape{Between(1, 3), Between(1, 6), Between(3, 6), channels},
                       Pick({1e-3F, 3.0F, 100.0F}));
    if (OneIn(3)) x = Steps(x, /*ends_in_quantize=*/true);
    x = Add(ops::kQuantize, {x}, {}, kInt8, Format::PerRow(dense ? 2 : 1).quantization);
    const int32_t outputs = large ? Between(260, 330) : Channels();
    Attributes attributes =
        dense ? Attributes{{ops::kKeepDims, true}} : Attributes{{ops::kSamePadding, true}};
    if (OneIn(4)) attributes.Set(ops::kClamp, Floats{0, 6});
    if (dense) {
      x = Layer(ops::kFullyConnected, x, {outputs, channels}, attributes);
    } else if (OneIn(3)) {
      x = Layer(ops::kDepthwiseConv, x, {1, 3, 3, channels}, attributes);
    } else if (OneIn(3)) {
      x = Layer(ops::kTransposeConv, x, {outputs, 2, 2, channels}, {{ops::kStrides, Ints{2, 2}}});
    } else {
      const int32_t taps = Pick({1, 3});
      x = Layer(ops::kConv, x, {outputs, taps, taps, channels}, attributes);
    }
    x = Steps(x, /*ends_in_quantize=*/false);
    if (OneIn(2)) return Finish(x);
    if (OneIn(2)) graph_.outputs.push_back(x);
    const int32_t last = graph_[x].shape.last();
    x = Add(ops::kQuantize, {x}, {}, kInt8,
            Format::PerRow(graph_[x].shape.rank() - 1).quantization);
    return Finish(Layer(ops::kFullyConnected, x, {3, last}, {}));
  }

  // A layer that reads its weights where they lie: in a decoder, or with two-level scales.
  KernelCase InPlace() {
    const bool deep = OneIn(12);
    const int32_t block = Pick({32, 32, 64, 96, 128, 192});
    const int32_t depth = block * (deep ? 4096 / block : Pick({1, 2, 3, 5}));
    const int32_t rows =
        deep ? Pick({1, 9})
             : Pick({1, 1, 1, 2, 3, 4, 6, 7, 8, 15, 16, 17, 23, 32, 49, 64, 71, 128, 131, 200});
    const int32_t outputs = deep || rows > 64
                                ? Pick({1, 7, 48, 53})
                                : Pick({1, 2, 3, 4, 5, 7, 8, 47, 48, 49, 96, 99, 150});
    const bool two_level = !OneIn(3);
    TensorId x = Input(kFloat32, {1, rows, depth}, Pick({1e-3F, 3.0F}));
    if (!two_level) {
      const TensorId count = graph_.AddTensor(
          {.name = "count", .type = kInt32, .shape = {1}, .kind = TensorKind::kState});
      graph_.outputs.push_back(Add(ops::kAdvance, {count, x}, {{ops::kContext, 1024}}, kInt32));
    }
    x = Add(ops::kQuantize, {x}, {}, kInt8, Format::PerRow(2).quantization);
    Quantization scales{RandomFloats(outputs, random_(), 0.002F, 0.01F), {0}, 0};
    if (two_level) {
      scales.granularity = Granularity::kTwoLevel;
      scales.block = static_cast<uint16_t>(block);
      const int32_t end = Pick({kBlockFactors.min, kBlockFactors.max});
      for (int32_t i = 0; i < outputs * depth / block; ++i) {
        scales.factors.push_back(
            static_cast<int8_t>(extreme_ ? end : Between(kBlockFactors.min, kBlockFactors.max)));
      }
    }
    const DataType type = Pick({kInt4, kInt8});
    Bytes codes = Codes(type, {outputs, depth});
    if (extreme_ && type == kInt4)
      std::ranges::fill(codes, Pick({std::byte{0x88}, std::byte{0x77}}));
    const TensorId weights =
        AddConstant(graph_, {NewName(), type, {outputs, depth}, scales}, codes);
    Attributes attributes{{ops::kKeepDims, true}};
    if (OneIn(6)) attributes.Set(ops::kClamp, Floats{0, 6});
    x = Add(ops::kFullyConnected, {x, weights, OneIn(3) ? kNoTensor : Vector(outputs)}, attributes);
    if (OneIn(2)) return Finish(x);
    x = Add(ops::kQuantize, {Steps(x, /*ends_in_quantize=*/true)}, {}, kInt8,
            Format::PerRow(2).quantization);
    return Finish(Layer(ops::kFullyConnected, x, {3, outputs}, {}));
  }

  KernelCase Wide() {
    const int32_t choice = Between(0, 3);
    if (choice == 0) {
      const int32_t depth = Between(192, 700);
      const int32_t outputs = (64 << 10) / depth + Between(1, 70);
      const TensorId x = Input(kInt16, {Pick({1, 2, 3, 9, 20}), depth}, 4);
      std::vector<int64_t> bias(outputs);
      for (int64_t& value : bias) value = Between(-9'000'000, 9'000'000);
      const std::vector inputs = {x, Weights({outputs, depth}, 0, kInt8),
                                  AddConstant(graph_, {"bias", kInt64, {outputs}}, bias)};
      const float size = extreme_ ? 6.0F * static_cast<float>(depth) : Pick({20.0F, 150.0F});
      return Finish(Add(ops::kFullyConnected, inputs, {}, kInt16, Scale(kInt16, size)));
    }
    if (choice == 1) {
      const TensorId x =
          Input(kInt16, {Pick({128, 255, 256, 257, 9000})}, Pick({4.0F, 30.0F, 3000.0F}));
      const Operator& op = *Pick<const Operator*>({&ops::kGelu, &ops::kSilu, &ops::kHardSwish});
      return Finish(Add(op, {x}, {{ops::kClamp, Floats{-0.1F, 20}}}, kInt16, Scale(kInt16, 25)));
    }
    const DataType type = Pick({kInt8, kUInt8, kInt16, kInt16});
    const int32_t length = OneIn(5) ? 768 : 16 + Channels();
    return Finish(Add(ops::kLayerNorm,
                      {Input(type, {Between(1, 9), length}, 10), Vector(length), Vector(length)},
                      {{ops::kEpsilon, Pick({1e-12F, 1e-5F, 1.0F})}, {ops::kRms, OneIn(3)}}, type,
                      Scale(type, Pick({4.0F, 60.0F}))));
  }

 private:
  int32_t Channels() { return Pick({1, 3, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 96, 130}); }

  Quantization Scale(DataType type, float size) {
    if (type == kFloat32) return {};
    const CodeRange codes = RangeOf(type);
    return {{2 * size / static_cast<float>(codes.max - codes.min)},
            {type == kInt16 ? 0 : Pick({codes.min, codes.max, Between(codes.min, codes.max)})}};
  }

  Bytes Codes(DataType type, const Shape& shape) {
    Bytes bytes(ByteSize(type, shape));
    const int32_t end = Pick({RangeOf(type).min, RangeOf(type).max});
    for (size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::byte>(extreme_ ? end >> (type == kInt16 ? i % 2 * 8 : 0)
                                                 : Between(0, 255));
    return bytes;
  }

  TensorId Input(DataType type, const Shape& shape, float size) {
    Floats values = RandomFloats(shape.elements(), random_(), -size, size);
    if (extreme_) std::ranges::fill(values, Pick({0.0F, size, -size}));
    inputs_.push_back(type == kFloat32 ? ToBytes(values) : Codes(type, shape));
    return AddInput(graph_, {NewName(), type, shape, Scale(type, size)});
  }

  TensorId Vector(int32_t length) {
    return AddConstant(graph_, {NewName(), kFloat32, {length}},
                       RandomFloats(length, random_(), -2, 2));
  }

  // Its rows hide a tail, scattered keys, or all of them.
  TensorId Mask(const Shape& shape) {
    const float level = Pick({0.0F, 0.0F, -10000.0F, -3e38F, -INFINITY});
    std::vector<uint8_t> flags;
    Floats numbers;
    for (int64_t row = 0; row < shape.elements(0, 3); ++row) {
      const int32_t end = OneIn(6) ? 0 : Between(1, shape[3]);
      for (int32_t key = 0; key < shape[3]; ++key) {
        flags.push_back(key < end && !OneIn(5) ? 1 : 0);
        numbers.push_back(flags.back() != 0 ? static_cast<float>(Between(-1, 0)) : level);
      }
    }
    inputs_.push_back(level == 0 ? ToBytes(flags) : ToBytes(numbers));
    return AddInput(graph_, {NewName(), level == 0 ? kBool : kFloat32, shape});
  }

  TensorId Weights(const Shape& shape, int32_t axis, DataType type) {
    const Floats scales = RandomFloats(OneIn(4) ? 1 : shape[axis], random_(), 0.002F, 0.01F);
    return AddConstant(graph_, {NewName(), type, shape, {scales, {0}, axis}}, Codes(type, shape));
  }

  TensorId Layer(const Operator& op, TensorId x, const Shape& filter,
                 const Attributes& attributes) {
    const int32_t axis = op.rule.weight_axis;
    const TensorId weights = Weights(filter, axis, OneIn(6) ? kInt4 : kInt8);
    return Add(op, {x, weights, OneIn(5) ? kNoTensor : Vector(filter[axis])}, attributes);
  }

  // Any of a group's steps, some of whose results are outputs too.
  TensorId Steps(TensorId x, bool ends_in_quantize) {
    const Shape shape = graph_[x].shape;
    const Attributes in_steps{{kStrict, true}, {kFloat32Steps, true}};
    const auto maybe = [&](const auto& step) {
      if (OneIn(2)) return;
      if (!ends_in_quantize && OneIn(5)) graph_.outputs.push_back(x);
      x = step();
    };
    maybe([&] {
      const Shape rows = {shape[shape.rank() - 2], shape.last()};
      const TensorId other = OneIn(8) ? x : Input(kFloat32, Pick({shape, rows}), 2);
      return Add(ops::kAdd, OneIn(2) ? std::vector{x, other} : std::vector{other, x},
                 OneIn(4) ? Attributes{{ops::kClamp, Floats{-1, 1}}} : Attributes());
    });
    maybe([&] {
      return Add(*Pick<const Operator*>(
                     {&ops::kGelu, &ops::kGeluTanh, &ops::kLogistic, &ops::kSilu, &ops::kTanh}),
                 {x}, in_steps);
    });
    maybe([&] {
      const TensorId other = OneIn(8) ? x : Input(kFloat32, shape, 2);
      return Add(ops::kMul, OneIn(2) ? std::vector{x, other} : std::vector{other, x}, {});
    });
    maybe([&] {
      Attributes attributes = in_steps;
      attributes.Set(ops::kEpsilon, 1e-5F);
      attributes.Set(ops::kRms, OneIn(3));
      return Add(ops::kLayerNorm, {x, Vector(shape.last()), Vector(shape.last())}, attributes);
    });
    maybe([&] { return Add(ops::kMul, {x, Vector(shape.last())}, {}); });
    maybe([&] { return Add(ops::kAdd, {Vector(shape.last()), x}, {}); });
    return x;
  }

  bool extreme_;
};

}  // namespace

KernelCase MakeAttentionCase(uint32_t seed) { return Maker(seed).Attention(); }
KernelCase MakeRowGroupCase(uint32_t seed) { return Maker(seed).RowGroup(); }
KernelCase MakeInPlaceCase(uint32_t seed) { return Maker(seed).InPlace(); }
KernelCase MakeWideCase(uint32_t seed) { return Maker(seed).Wide(); }

}  // namespace octavo::testing
