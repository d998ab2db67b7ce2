#include "tests/cuda/float_cases.h"

#include <cmath>
#include <tuple>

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
  explicit Maker(uint32_t seed) : SeededMaker(seed) {}

  KernelCase Make(uint32_t kind) {
    const Shape shape = {Between(1, 3), Between(2, 5), Pick({1, 7, 32, 70, 132})};
    switch (kind) {
      case 0: return Finish(Attention());
      case 1:
      case 2: return Finish(RowChain());
      case 3: return Finish(FloatNorm(shape));
      case 4: return Finish(CodeNorm(shape));
      case 5: return Finish(Softmax(shape));
      case 6:
      case 7: return Finish(Binary(shape, kind == 6 ? kFloat32 : Pick({kInt32, kInt64})));
      case 8: return Finish(CompareAndSelect(shape));
      case 9: return Finish(Add(ops::kCast, {Input(AnyType(), shape, 300)}, {}, AnyType()));
      case 10:
      case 11: return Finish(Unary(shape));
      case 12: return Finish(Embedding(shape));
      case 13: return Finish(Positions(shape));
      case 14: return Finish(Reduce(shape));
      case 15: return Finish(CumulativeSum(shape));
      case 16: return Finish(Layer());
      case 17: return Finish(Gather(shape));
      default: return Finish(Pooling(shape));
    }
  }

  KernelCase Encoder(DataType type, int32_t batch, int32_t tokens, int32_t heads, int32_t depth) {
    std::vector<TensorId> inputs(4, kNoTensor);
    inputs[ops::kQuery] = Input(type, {batch, tokens, 3 * heads * depth}, 2, Scale(type, 2));
    std::vector<uint8_t> seen;
    for (int32_t sample = 0; sample < batch; ++sample) {
      const int32_t end = sample == 0 ? tokens : Between(1, tokens);
      for (int32_t token = 0; token < tokens; ++token) seen.push_back(token < end ? 1 : 0);
    }
    inputs[ops::kMask] = Given(kBool, {batch, 1, 1, tokens}, ToBytes(seen));
    return Finish(Attend(inputs, heads, depth, /*in_integers=*/true));
  }

 private:
  const Operator& PickOperator(std::initializer_list<const Operator*> choices) {
    return *Pick(choices);
  }
  DataType NumberType() { return Pick({kFloat32, kInt32, kInt64}); }
  DataType AnyType() { return Pick({kFloat32, kInt32, kInt64, kBool, kInt8, kUInt8, kInt16}); }

  Quantization Scale(DataType type, float size) {
    if (!IsCodeType(type)) return {};
    const CodeRange codes = RangeOf(type);
    return {{2 * size / static_cast<float>(codes.max - codes.min)},
            {type == kInt16 ? 0 : Between(codes.min, codes.max)}};
  }

  // Floats are within `size`. Plain integers are small, or else any at all.
  Bytes Values(DataType type, const Shape& shape, float size) {
    if (type == kFloat32) return ToBytes(RandomFloats(shape.elements(), random_(), -size, size));
    Bytes bytes(ByteSize(type, shape));
    for (std::byte& byte : bytes)
      byte = static_cast<std::byte>(Between(0, type == kBool ? 1 : 255));
    if ((type != kInt32 && type != kInt64) || OneIn(3)) return bytes;
    Ints small(shape.elements());
    for (int32_t& value : small) value = Between(-4, 4);
    return type == kInt32 ? ToBytes(small)
                          : ToBytes(std::vector<int64_t>(small.begin(), small.end()));
  }

  TensorId Given(DataType type, const Shape& shape, Bytes values, Quantization codes = {}) {
    inputs_.push_back(std::move(values));
    return AddInput(graph_, {NewName(), type, shape, std::move(codes)});
  }
  TensorId Input(DataType type, const Shape& shape, float size = 4, Quantization codes = {}) {
    return Given(type, shape, Values(type, shape, size), std::move(codes));
  }
  TensorId Constant(DataType type, const Shape& shape, Quantization codes = {}) {
    return AddConstant(graph_, {NewName(), type, shape, std::move(codes)}, Values(type, shape, 2));
  }
  Shape Broadcastable(const Shape& shape) {
    return {Pick({1, shape[0]}), Pick({1, shape[1]}), Pick({1, shape[2]})};
  }

  TensorId Attend(const std::vector<TensorId>& inputs, int32_t heads, int32_t depth,
                  bool in_integers, ops::EmptyRows empty_rows = ops::EmptyRows::kZero) {
    const DataType type = graph_[inputs[ops::kQuery]].type;
    Attributes attributes{{ops::kHeads, heads},
                          {ops::kScoreScale, 1 / std::sqrt(static_cast<float>(depth))}};
    attributes.Set(ops::kEmptyRows, empty_rows);
    if (type == kFloat32 && in_integers) attributes.Set(ops::kInIntegers, true);
    return Add(ops::kAttention, inputs, attributes, type, Scale(type, 1));
  }

  // So that the scales depend on which elements count, and not only on the range of all.
  void PlantOutliers(Bytes& bytes) {
    Floats values = FromBytes<float>(bytes);
    for (int i = 0; i < 2; ++i)
      values[Between(0, static_cast<int32_t>(values.size()) - 1)] *= Pick({3.0F, 10.0F});
    bytes = ToBytes(values);
  }

  // Keys that a query sees: up to its own place, up to its sample's length, or any. Some rows of
  // the last two kinds see none.
  TensorId Mask(const Shape& scores) {
    const int32_t keys = scores[3];
    const bool is_causal = OneIn(3);
    const bool is_padded = OneIn(2);
    const Shape shape = {Pick({1, scores[0]}), Pick({1, 1, scores[1]}),
                         is_causal ? scores[2] : Pick({1, scores[2]}), keys};
    std::vector<uint8_t> seen;
    for (int32_t row = 0; row < shape.elements() / keys; ++row) {
      const int32_t length = OneIn(8) ? 0 : Between(1, keys);
      const int32_t end = is_causal ? row % shape[2] + 1 + keys - shape[2] : length;
      for (int32_t key = 0; key < keys; ++key)
        seen.push_back(key < end && (is_causal || is_padded || OneIn(2)) ? 1 : 0);
    }
    if (OneIn(2)) return Given(kBool, shape, ToBytes(seen));
    const float hidden = Pick({-INFINITY, -1e4F, -3e38F});
    Floats entries = RandomFloats(shape.elements(), random_(), -2, 0);
    for (size_t i = 0; i < seen.size(); ++i) entries[i] = seen[i] != 0 ? entries[i] : hidden;
    return Given(kFloat32, shape, ToBytes(entries));
  }

  // Some have more keys than a team keeps scores for, or more columns than it takes. A second node
  // shares the first's mask and bias, or has its own.
  TensorId Attention() {
    const DataType type = Pick({kFloat32, kFloat32, kInt8, kUInt8, kInt16});
    const int32_t keys = Pick({1, 40, 128, 129, 300, 530, 700});
    const int32_t rows = Pick({2, 17, keys < 200 ? 70 : 9});
    const int32_t depth = Pick({32, 64, 7, 80});
    const int32_t width = OneIn(3) ? Pick({5, 36, keys < 200 ? 164 : 64}) : depth;
    const Shape scores = {keys < 200 ? 2 : 1, 2, rows, keys};
    std::vector<TensorId> inputs(5, kNoTensor);
    for (const auto& [role, count, length] : {std::tuple{ops::kQuery, rows, depth},
                                              {ops::kKey, keys, depth},
                                              {ops::kValue, keys, width}})
      inputs[role] = Input(type, {scores[0], count, 2 * length}, 2, Scale(type, 2));
    if (type == kFloat32) {
      for (Bytes& operand : inputs_) PlantOutliers(operand);
    }
    const auto attend = [&](bool is_new) {
      if (is_new || OneIn(2)) inputs[ops::kMask] = OneIn(4) ? kNoTensor : Mask(scores);
      if (is_new || OneIn(2)) {
        const Shape bias = {Pick({1, scores[0]}), Pick({1, 2}), Pick({1, rows}), keys};
        inputs[ops::kScoreBias] = OneIn(2) ? kNoTensor : Input(type, bias, 3, Scale(type, 3));
      }
      using enum ops::EmptyRows;
      return Attend(inputs, 2, depth, !OneIn(5), Pick({kZero, kZero, kUniform, kUnmasked}));
    };
    const bool is_twice = OneIn(3);
    if (is_twice) graph_.outputs.push_back(attend(true));
    return attend(!is_twice);
  }

  TensorId LayerNorm(TensorId x, Attributes attributes, Quantization codes = {}) {
    const Shape row = {graph_[x].shape.last()};
    attributes.Set(ops::kEpsilon, 1e-5F);
    attributes.Set(ops::kRms, OneIn(3));
    return Add(ops::kLayerNorm, {x, Constant(kFloat32, row), Constant(kFloat32, row)}, attributes,
               graph_[x].type, std::move(codes));
  }

  // Any stages of a RowGroup, some of whose results are outputs too.
  TensorId RowChain() {
    const int32_t length = Pick({4, 33, 384, 513, 1536, 4096, 4100, 8195});
    const Shape shape = {2, Between(1, 3), length};
    const Attributes in_steps{{kStrict, true}, {kFloat32Steps, true}};
    TensorId x = Input(kFloat32, shape);
    const auto stage = [&](TensorId result) {
      if (OneIn(5)) graph_.outputs.push_back(result);
      x = result;
    };
    if (OneIn(2)) {
      const TensorId addend = Input(kFloat32, Pick({shape, Shape{shape[1], length}}));
      stage(Add(ops::kAdd, {x, addend},
                OneIn(3) ? Attributes{{ops::kClamp, Floats{-1, 3}}} : Attributes()));
    }
    if (OneIn(2))
      stage(Add(
          PickOperator({&ops::kGelu, &ops::kGeluTanh, &ops::kLogistic, &ops::kSilu, &ops::kTanh}),
          {x}, in_steps));
    if (OneIn(4)) stage(Add(ops::kMul, {x, Input(kFloat32, shape)}));
    if (OneIn(2)) stage(LayerNorm(x, in_steps));
    if (OneIn(2)) stage(Add(ops::kMul, {x, Constant(kFloat32, {length})}));
    if (OneIn(2)) stage(Add(ops::kAdd, {x, Constant(kFloat32, {length})}));
    // The bytes between the codes and their scales hold anything, so there must be none.
    if (shape.elements() % 4 != 0) return LayerNorm(x, in_steps);
    return Add(ops::kQuantize, {x}, {}, kInt8, Format::PerRow(Pick({1, 2, 2})).quantization);
  }

  TensorId FloatNorm(const Shape& shape) {
    const TensorId x = Input(kFloat32, shape);
    return OneIn(2) ? Add(ops::kL2Normalize, {x}) : LayerNorm(x, {});
  }

  TensorId CodeNorm(const Shape& shape) {
    const DataType type = Pick({kInt8, kUInt8, kInt16});
    const TensorId x = Input(type, shape, 4, Scale(type, 4));
    if (OneIn(2)) return LayerNorm(x, {}, Scale(type, 5));
    return Add(ops::kL2Normalize, {x}, {}, type,
               {{type == kInt16 ? 0x1p-15F : 0x1p-7F}, {type == kUInt8 ? 128 : 0}});
  }

  TensorId Softmax(const Shape& shape) {
    const TensorId x = Input(kFloat32, shape, Pick({2.0F, 200.0F}));
    if (OneIn(3)) return Add(ops::kLogSoftmax, {x}, {{kStrict, true}});
    return Add(ops::kSoftmax, {x}, {{kStrict, true}, {ops::kBeta, Pick({1.0F, 0.3F, -2.0F})}});
  }

  TensorId Binary(const Shape& shape, DataType type) {
    const Operator& op =
        PickOperator({&ops::kAdd, &ops::kSub, &ops::kMul, &ops::kDiv, &ops::kSquaredDifference,
                      &ops::kPrelu, &ops::kMaximum, &ops::kMinimum, &ops::kFloorDiv,
                      &ops::kFloorMod, type == kFloat32 ? &ops::kDiv : &ops::kPow});
    const std::vector inputs = {Input(type, Broadcastable(shape)),
                                Input(type, Broadcastable(shape))};
    return Add(op, inputs, OneIn(3) ? Attributes{{ops::kClamp, Floats{-2.5F, 6}}} : Attributes(),
               type);
  }

  TensorId CompareAndSelect(const Shape& shape) {
    const auto pair = [&](DataType type, const Quantization& first, const Quantization& second) {
      return std::vector{Input(type, shape, 4, first),
                         Input(type, Broadcastable(shape), 4, second)};
    };
    const DataType compared = AnyType();
    const Quantization left = Scale(compared, 4);
    const Operator& op =
        PickOperator({&ops::kEqual, &ops::kNotEqual, &ops::kLess, &ops::kLessEqual});
    const TensorId condition = Add(op, pair(compared, left, Scale(compared, 3)), {}, kBool);
    const DataType type = AnyType();
    const Quantization codes = Scale(type, 4);
    const std::vector sides = pair(type, codes, codes);
    return Add(ops::kSelect, {condition, sides[0], sides[1]}, {}, type, codes);
  }

  // Every function at once. Those that need it get a positive operand.
  TensorId Unary(const Shape& shape) {
    static constexpr const Operator* kFunctions[] = {
#define OCTAVO_UNARY(name, constant, ...) &ops::constant,
#include "runtime/ops/unary.inc"
#undef OCTAVO_UNARY
    };
    const TensorId x = Input(kFloat32, shape, Pick({0.3F, 5.0F, 100.0F}));
    const TensorId positive = Add(ops::kAbs, {x});
    for (const Operator* op : kFunctions) {
      Attributes attributes{{kStrict, true}, {ops::kAlpha, 0.2F}, {kFloat32Steps, OneIn(2)}};
      if (OneIn(4)) attributes.Set(ops::kClamp, Floats{-0.5F, 2});
      const bool needs_positive = op == &ops::kLog || op == &ops::kSqrt || op == &ops::kRsqrt;
      graph_.outputs.push_back(Add(*op, {needs_positive ? positive : x}, attributes));
    }
    return positive;
  }

  Quantization WeightScales(int32_t channels, int32_t axis) {
    return {RandomFloats(Pick({1, channels}), random_(), 0.002F, 0.01F), {Pick({0, 0, 3})}, axis};
  }

  TensorId Embedding(const Shape& shape) {
    const TensorId table = Constant(kInt8, {9, shape[2]}, WeightScales(9, 0));
    Ints picks(shape[0] * shape[1]);
    for (int32_t& pick : picks) pick = Between(-9, 8);
    const TensorId indices = Given(kInt32, {shape[0], shape[1]}, ToBytes(picks));
    return Add(ops::kEmbedding,
               {table, OneIn(2) ? indices : Add(ops::kCast, {indices}, {}, kInt64)});
  }

  // As exporters spell a transformer's mask and its token types.
  TensorId Gather(const Shape& shape) {
    const DataType type = AnyType();
    const Quantization codes = Scale(type, 4);
    const TensorId x = Input(type, shape, 4, codes);
    const int32_t axis = Between(0, 2);
    const bool by_rows = OneIn(2);
    Shape picked = {Between(1, shape[0]), Between(1, shape[1]), Between(1, shape[2])};
    picked[by_rows ? 2 : axis] = by_rows ? axis + 1 : Between(1, 9);
    Ints picks(picked.elements());
    for (size_t i = 0; i < picks.size(); ++i) {
      const int32_t extent = shape[by_rows ? static_cast<int>(i % (axis + 1)) : axis];
      picks[i] = Between(-extent, extent - 1);
    }
    TensorId indices = Given(kInt32, picked, ToBytes(picks));
    if (OneIn(2)) indices = Add(ops::kCast, {indices}, {}, kInt64);
    if (by_rows) return Add(ops::kGatherNd, {x, indices}, {}, type, codes);
    return Add(ops::kGatherElements, {x, indices}, {{ops::kAxis, axis}}, type, codes);
  }

  TensorId Positions(const Shape& shape) {
    const DataType type = NumberType();
    const TensorId extent =
        Add(ops::kExtents, {Constant(type, {1})}, {{ops::kValues, Ints{shape[1]}}}, type);
    const TensorId step = Add(ops::kRequire, {Input(type, {1})}, {{ops::kHolds, true}}, type);
    return Add(ops::kArange, {extent, step}, {{ops::kCount, shape[2]}}, type);
  }

  TensorId Reduce(const Shape& shape) {
    const DataType type = Pick({kFloat32, kFloat32, kInt32, kInt64, kBool});
    const Operator& op = type == kBool || OneIn(3)
                             ? PickOperator({&ops::kReduceMax, &ops::kReduceMin})
                             : PickOperator({&ops::kSum, &ops::kMean, &ops::kProduct});
    const TensorId x = Input(type, shape, 2);
    return Add(op, {x}, {{ops::kAxes, Pick({Ints{1}, Ints{2}, Ints{0, 2}})}}, type);
  }

  TensorId CumulativeSum(const Shape& shape) {
    const DataType type = NumberType();
    const TensorId x = Input(type, shape);
    return Add(
        ops::kCumulativeSum, {x},
        {{ops::kAxis, Between(0, 2)}, {ops::kExclusive, OneIn(2)}, {ops::kFromEnd, OneIn(2)}},
        type);
  }

  TensorId Layer() {
    const Operator& op = PickOperator({&ops::kConv, &ops::kDepthwiseConv, &ops::kFullyConnected});
    const TensorId x = Input(kFloat32, {2, Between(3, 7), Between(3, 7), 6});
    Attributes attributes{{kStrict, true}, {ops::kClamp, Floats{-3, 6}}};
    Shape filter = {12, 6};
    if (&op != &ops::kFullyConnected) {
      filter = &op == &ops::kConv ? Shape{12, 3, 2, Pick({3, 6})} : Shape{1, 3, 3, 12};
      attributes.Set(ops::kSamePadding, true);
      attributes.Set(ops::kStrides, Ints{Between(1, 2), Between(1, 2)});
    }
    const DataType type = Pick({kFloat32, kInt8, kInt4});
    const TensorId weights = Constant(
        type, filter, type == kFloat32 ? Quantization() : WeightScales(12, op.rule.weight_axis));
    return Add(op, {x, weights, OneIn(4) ? kNoTensor : Constant(kFloat32, {12})}, attributes);
  }

  // A sentence's embedding: the normalized mean of the tokens that a mask keeps.
  TensorId Pooling(const Shape& shape) {
    const Attributes over_tokens{{ops::kAxes, Ints{1}}};
    const TensorId mask = Add(ops::kCast, {Input(kBool, {shape[0], shape[1], 1})});
    const TensorId sum =
        Add(ops::kSum, {Add(ops::kMul, {Input(kFloat32, shape), mask})}, over_tokens);
    const TensorId count = Add(ops::kClip, {Add(ops::kSum, {mask}, over_tokens)},
                               {{ops::kClamp, Floats{1e-9F, INFINITY}}});
    return Add(ops::kL2Normalize, {Add(ops::kDiv, {sum, count})});
  }
};

}  // namespace

KernelCase MakeFloatCase(uint32_t seed) { return Maker(seed).Make(seed % kFloatCaseKinds); }

KernelCase MakeEncoderAttentionCase(DataType type, int32_t batch, int32_t tokens, int32_t heads,
                                    int32_t depth) {
  return Maker(0).Encoder(type, batch, tokens, heads, depth);
}

}  // namespace octavo::testing
