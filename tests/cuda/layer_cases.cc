#include "tests/cuda/layer_cases.h"

#include <cmath>

#include "kernels/cuda/commands/tiled_products.h"
#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/cuda/cases.h"
#include "tests/kernels/seeded_maker.h"
#include "tests/support/graphs.h"

namespace octavo::testing {
namespace {

struct LayerTypes {
  DataType data;
  DataType results = data;
  DataType bias = DataType::kInt32;
};

constexpr LayerTypes kInt16Layer = {DataType::kInt16, DataType::kInt16, DataType::kInt64};
constexpr LayerTypes kInt8ToReal = {DataType::kInt8, DataType::kFloat32};

class Maker : SeededMaker {
 public:
  Maker(uint32_t seed, LayerTypes types) : SeededMaker(seed), types_(types), type_(types.data) {}

  KernelCase Seeded(uint32_t layer, uint32_t tail) {
    // Scales that are powers of two make ties of many results.
    has_ties_ = Between(0, 2) == 0;
    has_dead_channels_ = Between(0, 3) == 0;
    may_clamp_ = true;
    return Finish(Tail(tail, Layer(layer)));
  }

  KernelCase Deep() {
    constexpr int32_t kChannels = cuda::Grid::kMostKeptReaches * cuda::kChunk / 8;
    return Finish(
        Conv(ops::kConv, {1, 3, 3, kChannels}, {8, 3, 3, kChannels}, {{ops::kSamePadding, true}}));
  }

  KernelCase Tiled() {
    const TensorId y =
        Conv(ops::kConv, {1, 17, 16, 192}, {144, 3, 3, 192}, {{ops::kSamePadding, true}});
    return Finish(types_.results == DataType::kInt8 ? Tail(1, y) : y);
  }

 private:
  int32_t OneOf(std::initializer_list<int32_t> values) {
    return values.begin()[Between(0, static_cast<int32_t>(values.size()) - 1)];
  }
  float Near(float scale) {
    if (has_ties_)
      return std::exp2(std::round(std::log2(scale)) + static_cast<float>(Between(-1, 1)));
    return scale * static_cast<float>(Between(6000, 17000)) / 10000;
  }
  Quantization Codes(float scale = 0.05F) {
    const CodeRange range = RangeOf(type_);
    if (type_ == DataType::kInt16) return {{scale / 256}, {0}};
    return {{Near(scale)},
            {Between(0, 2) == 0 ? range.min : Between(range.min + 64, range.max - 64)}};
  }

  TensorId Input(const Shape& shape) {
    inputs_.push_back(SeededBytes(ByteSize(type_, shape), random_()));
    return AddInput(graph_, {NewName(), type_, shape, Codes()});
  }
  TensorId Node(const Operator& op, const std::vector<TensorId>& operands,
                const Quantization& codes, const Attributes& attributes = {}) {
    description_ += fmt::format("{} ", op.name);
    const bool real = types_.results == DataType::kFloat32;
    return AddNode(graph_, op, operands,
                   {NewName(), types_.results, {}, real ? Quantization() : codes}, attributes);
  }

  TensorId Conv(const Operator& op, const Shape& input, const Shape& filter,
                Attributes attributes) {
    const TensorId x = Input(input);
    const int32_t outputs = filter[op.rule.weight_axis];
    const int64_t depth = filter.elements() / outputs;
    const bool is_unsigned = type_ == DataType::kUInt8;
    Quantization codes{{}, {is_unsigned ? 128 : 0}, op.rule.weight_axis};
    Ints bias;
    for (int32_t i = 0; i < outputs; ++i) {
      // A channel that training has switched off has a tiny scale, and so a huge bias.
      const bool dead = has_dead_channels_ && !is_unsigned && Between(0, 3) == 0;
      codes.scales.push_back(
          Near((dead ? 1e-6F : 0.01F) / std::sqrt(static_cast<float>(dead ? 400 : depth))));
      bias.push_back(dead ? Between(-(1 << 29), 1 << 29) * 2 : Between(-3000, 3000));
    }
    if (is_unsigned) codes.scales.resize(1);
    const DataType weight_type = is_unsigned ? type_ : DataType::kInt8;
    const TensorId weights = AddConstant(graph_, {NewName(), weight_type, filter, codes},
                                         SeededBytes(filter.elements(), random_()));
    if (Between(0, 4) == 0 && may_clamp_) attributes.Set(ops::kClamp, Floats{-1, 2.5F});
    description_ = fmt::format("{} by {}: ", ToString(input), ToString(filter));
    const Tensor offsets{NewName(), types_.bias, {outputs}};
    const TensorId biases =
        types_.bias == DataType::kInt32
            ? AddConstant(graph_, offsets, bias)
            : AddConstant(graph_, offsets, std::vector<int64_t>(bias.begin(), bias.end()));
    return Node(op, {x, weights, biases}, Codes(), attributes);
  }

  Attributes Window(int32_t most_stride, int32_t most_dilation = 1) {
    return {{ops::kStrides, Ints{Between(1, most_stride), Between(1, most_stride)}},
            {ops::kDilations, Ints{Between(1, most_dilation), Between(1, most_dilation)}},
            {ops::kPadding, Ints{Between(0, 2), Between(0, 2), Between(0, 3), Between(0, 2)}}};
  }

  TensorId Layer(uint32_t kind) {
    const int32_t outputs = OneOf({16, 32, 48, 80, 24, 7});
    const int32_t inputs = OneOf({16, 32, 48, 24, 19});
    const auto image = [&](int32_t channels) {
      return Shape{Between(1, 2), Between(7, 9), Between(7, 9), channels};
    };
    const int32_t few = Between(1, 8);
    const int32_t words = 4 * Between(1, 9);
    switch (kind) {
      case 0: return Input({Between(1, 9), Between(1, 70)});
      case 1: return Conv(ops::kConv, image(inputs), {outputs, 1, 1, inputs}, {});
      case 2:
        return Conv(ops::kConv, image(inputs), {outputs, 3, Between(1, 3), inputs}, Window(2, 2));
      case 3:
        return Conv(ops::kConv, image(few), {outputs, Between(1, 7), Between(2, 7), few},
                    Window(4));
      case 4: return Conv(ops::kConv, image(2 * inputs), {2 * outputs, 2, 2, inputs}, Window(2));
      case 5: {  // Along one axis, with a long window.
        const int32_t channels = OneOf({1, 2, 16});
        return Conv(ops::kConv, {2, 90, 1, channels}, {outputs, Between(28, 33), 1, channels},
                    {{ops::kStrides, Ints{Between(2, 16), 1}}, {ops::kSamePadding, true}});
      }
      case 6:
        return Conv(ops::kTransposeConv, {1, 4, 5, inputs}, {outputs, 3, Between(2, 4), inputs},
                    Window(3, 2));
      case 7:
        return Conv(ops::kFullyConnected, {Between(1, 40), 9 * inputs}, {outputs, 9 * inputs}, {});
      case 8:
        return Conv(ops::kDepthwiseConv, image(words), {1, 3, Between(1, 3), words}, Window(2));
      case 9:
        return Conv(ops::kDepthwiseConv, image(words), {1, Between(1, 4), Between(4, 7), words},
                    Window(3));
      default: return Conv(ops::kDepthwiseConv, image(words), {1, 3, 3, words}, Window(2, 3));
    }
  }

  TensorId Tail(uint32_t kind, TensorId x) {
    const Shape shape = graph_[x].shape;
    const auto binary = [&](const Operator& op, TensorId own, const Attributes& attributes = {}) {
      const TensorId other = Input(shape);
      const Quantization codes = Codes(&op == &ops::kMul ? 0.3F : 0.08F);
      return Between(0, 1) == 0 ? Node(op, {own, other}, codes, attributes)
                                : Node(op, {other, own}, codes, attributes);
    };
    const auto swish = [&](TensorId own) {
      const TensorId gate = Node(ops::kLogistic, {own}, {{0x1p-8F}, {RangeOf(type_).min}});
      return Node(ops::kMul, {own, gate}, Codes());
    };
    switch (kind) {
      case 0: return graph_.nodes.empty() ? swish(x) : x;
      case 1:
      case 2: return binary(ops::kAdd, x);
      case 3: return binary(ops::kSub, x);
      case 4: return binary(ops::kAdd, x, {{ops::kClamp, Floats{0, 3}}});
      case 5: return binary(ops::kMul, x);
      case 6: return swish(x);
      case 7: return binary(ops::kAdd, swish(x));
      case 8: return Node(ops::kHardSwish, {binary(ops::kAdd, x)}, Codes());
      default:  // The layer's result is needed too, so nothing may replace it.
        if (!graph_.nodes.empty()) graph_.outputs.push_back(x);
        return binary(ops::kAdd, Node(ops::kHardSwish, {x}, Codes()));
    }
  }

  KernelCase Finish(TensorId result) {
    graph_.outputs.push_back(result);
    return {description_ + "on " + Name(type_), Compile(graph_), inputs_};
  }

  LayerTypes types_;
  DataType type_;
  bool has_ties_ = false;
  bool may_clamp_ = false;
  bool has_dead_channels_ = false;
  std::string description_;
};

}  // namespace

KernelCase MakeLayerCase(uint32_t seed) {
  const DataType type = seed % 7 == 6 ? DataType::kUInt8 : DataType::kInt8;
  return Maker(seed, {type}).Seeded(seed % kLayerKinds, seed % kTailKinds);
}

KernelCase MakeWideLayerCase(uint32_t seed) {
  constexpr LayerTypes kTypes[] = {
      kInt16Layer, kInt8ToReal, {DataType::kInt16, DataType::kFloat32, DataType::kInt64}};
  return Maker(seed, kTypes[seed % 3]).Seeded(1 + seed % (kLayerKinds - 1), 0);
}

KernelCase MakeDeepCase() { return Maker(1, {DataType::kInt8}).Deep(); }

std::vector<TiledCase> MakeTiledCases() {
  std::vector<TiledCase> cases;
  const auto add = [&](const char* kind, LayerTypes types, std::span<const cuda::Tile> tiles) {
    const KernelCase test = Maker(1, types).Tiled();
    for (int tile = 0; tile < std::ssize(tiles); ++tile)
      cases.push_back({test, fmt::format("{}Product<{}>", kind, tile), tile});
  };
  add("Byte", {DataType::kInt8}, cuda::kByteTiles);
  add("Int16", kInt16Layer, cuda::kInt16Tiles);
  add("Real", kInt8ToReal, cuda::kRealTiles);
  add("General", {DataType::kInt16}, cuda::kGeneralTiles);
  return cases;
}

}  // namespace octavo::testing
