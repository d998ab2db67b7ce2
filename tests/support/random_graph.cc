#include "tests/support/random_graph.h"

#include <fmt/format.h>

#include <random>

#include "graph/edit/builder.h"
#include "graph/recurrent/build.h"
#include "tests/support/quantizing.h"

namespace octavo::testing {
namespace {

// Every tensor is an image, so that any node can follow any other.
class Generator {
 public:
  Generator(uint32_t seed, bool open) : random_(seed), open_(open) { net_.seed = 1000 * seed; }

  Graph Run() {
    Shape shape = {Between(1, 2), Between(3, 9), Between(3, 9), Between(1, 20)};
    if (open_) shape[0] = 1;
    made_ = {open_ ? net_.OpenInput(shape, {"batch", "height", "width"}) : net_.Input(shape)};
    for (int count = Between(3, 10); count > 0; --count) {
      const TensorId x = OneIn(4) ? Pick(made_) : made_.back();
      made_.push_back(
          (this->*Pick<Step>({&Generator::Layer, &Generator::Layer, &Generator::Function,
                              &Generator::Arithmetic, &Generator::Movement, &Generator::Reduction,
                              &Generator::Block, &Generator::Block, &Generator::Indirection}))(x));
    }
    const TensorId other = made_[Between(1, static_cast<int>(made_.size()) - 2)];
    return net_.Finish(OneIn(3) ? std::vector{made_.back(), other} : std::vector{made_.back()});
  }

 private:
  using Step = TensorId (Generator::*)(TensorId);

  int32_t Between(int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random_() % (high - low + 1));
  }
  bool OneIn(int count) { return Between(1, count) == 1; }
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }
  Dims ShapeOf(TensorId id) const { return net_.graph[id].dims(); }
  int32_t ChannelsOf(TensorId id) const { return ShapeOf(id).last().fixed(); }

  TensorId Dense(TensorId x, int32_t outputs) {
    return net_.Dense(x, outputs, {{ops::kKeepDims, true}});
  }
  TensorId Reshape(TensorId x, const Dims& shape) {
    return net_.Add(ops::kReshape, {x}, {{ops::kShape, shape}});
  }

  Attributes Window() {
    return {{ops::kSamePadding, true}, {ops::kStrides, Ints{Between(1, 2), Between(1, 2)}}};
  }

  TensorId Layer(TensorId x) {
    const int32_t channels = ChannelsOf(x);
    const int32_t outputs = Between(1, 20);
    switch (Between(0, 3)) {
      case 0: return Dense(x, outputs);
      case 1: return net_.Add(ops::kDepthwiseConv, {x, net_.Random({1, 3, 3, channels})}, Window());
      case 2: return net_.Add(ops::kTransposeConv, {x, net_.Random({outputs, 2, 2, channels})});
      default: {
        const int32_t taps = Between(1, 3);
        return net_.Conv(x, outputs, taps, Window());
      }
    }
  }

  TensorId Function(TensorId x) {
    switch (Between(0, 4)) {
      case 0: return net_.Relu(x);
      case 1: return net_.Add(ops::kClip, {x}, {{ops::kClamp, Floats{-0.5F, 6}}});
      case 2: return net_.Add(ops::kLeakyRelu, {x}, {{ops::kAlpha, 0.2F}});
      default:
        return net_.Add(*Pick<const Operator*>({&ops::kAbs, &ops::kAtan, &ops::kGelu,
                                                &ops::kHardSwish, &ops::kLogistic, &ops::kNeg,
                                                &ops::kSilu, &ops::kSoftmax, &ops::kTanh}),
                        {x});
    }
  }

  TensorId Arithmetic(TensorId x) {
    std::vector<TensorId> others = {net_.Random({ChannelsOf(x)}), net_.Random({})};
    std::ranges::copy_if(made_, std::back_inserter(others),
                         [&](TensorId id) { return ShapeOf(id) == ShapeOf(x); });
    std::vector operands = {x, Pick(others)};
    if (OneIn(2)) std::ranges::reverse(operands);
    return net_.Add(*Pick<const Operator*>({&ops::kAdd, &ops::kSub, &ops::kMul, &ops::kMaximum}),
                    operands);
  }

  TensorId Movement(TensorId x) {
    const Dims shape = ShapeOf(x);
    const int32_t axis = Between(1, 3);
    switch (Between(0, 5)) {
      case 0: {
        const Ints order = Pick<Ints>({{0, 2, 1, 3}, {0, open_ ? 2 : 3, 1, open_ ? 3 : 2}});
        return net_.Add(ops::kTranspose, {x}, {{ops::kPermutation, order}});
      }
      case 1: return Reshape(x, {shape[0], shape[2], shape[1], -1});
      case 2: return net_.Add(ops::kConcat, {x, Function(x)}, {{ops::kAxis, axis}});
      case 3:
        return net_.Add(ops::kPad, {x},
                        {{ops::kAmounts, Ints{0, 0, Between(0, 2), 1, 1, Between(0, 2), 0, 0}}});
      case 4: {
        Dims ranges = WholeRanges(4);
        ranges[3 * axis] = FloorDivide(shape[axis], 3);
        ranges[3 * axis + 2] = Between(1, 2);
        return net_.Add(ops::kSlice, {x}, {{ops::kRanges, ranges}});
      }
      default: {
        const Operator& op = OneIn(2) ? ops::kResizeBilinear : ops::kResizeNearest;
        Dims size = {Between(2, 11), Between(2, 11)};
        if (open_ && OneIn(2)) size = {shape[1] * 2, CeilDivide(shape[2], 2)};
        return net_.Add(op, {x},
                        {{ops::kSize, size}, {ops::kCoordinates, ops::Coordinates::kHalfPixel}});
      }
    }
  }

  TensorId Reduction(TensorId x) {
    const int32_t channels = ChannelsOf(x);
    switch (Between(0, 4)) {
      case 0:
        return net_.Add(ops::kMean, {x},
                        {{ops::kAxes, Pick<Ints>({{1}, {1, 2}})}, {ops::kKeepDims, true}});
      case 1: {
        // A mean of products. Their sums would soon span more than int16 holds.
        const TensorId share = net_.Constant({}, {1.0F / static_cast<float>(channels)});
        const TensorId scores = net_.Add(
            ops::kMul, {net_.Add(ops::kMatMul, {x, x}, {{ops::kTransposed, Ints{0, 1}}}), share});
        return open_ ? net_.Add(ops::kMatMul, {net_.Add(ops::kSoftmax, {scores}), x}) : scores;
      }
      case 2:
        return net_.Add(ops::kLayerNorm, {x, net_.Random({channels}), net_.Random({channels})},
                        {{ops::kEpsilon, 0.01F}});
      default: {
        Attributes attributes = Window();
        attributes.Set(ops::kWindowSize, Ints{Between(1, 3), 2});
        return net_.Add(OneIn(2) ? ops::kAveragePool : ops::kMaxPool, {x}, attributes);
      }
    }
  }

  // Each row of pixels is a sequence of tokens. It is spelt out, as an exporter would.
  TensorId Attention(TensorId x) {
    const Dims shape = ShapeOf(x);
    const int32_t heads = Between(1, 3);
    const int32_t depth = Pick<int32_t>({2, 5, 16});
    const Dim texts = shape[0] * shape[1];
    const TensorId tokens = Reshape(x, {texts, shape[2], shape[3]});
    const auto project = [&](const Ints& order) {
      const TensorId all = Dense(tokens, heads * depth);
      return net_.Add(ops::kTranspose, {Reshape(all, {texts, shape[2], heads, depth})},
                      {{ops::kPermutation, order}});
    };
    TensorId scores = net_.Add(ops::kMatMul, {project({0, 2, 1, 3}), project({0, 2, 3, 1})});
    scores = net_.Add(ops::kMul, {scores, net_.Constant({}, {0.25F})});
    if (!open_ && OneIn(2)) {
      const int32_t count = shape[2].fixed();
      Floats mask;
      for (int32_t i = 0; i < count * count; ++i) mask.push_back(i % count > i / count ? -1e4F : 0);
      scores = net_.Add(ops::kAdd, {scores, net_.Constant({count, count}, mask)});
    }
    TensorId mixed =
        net_.Add(ops::kMatMul, {net_.Add(ops::kSoftmax, {scores}), project({0, 2, 1, 3})});
    mixed = net_.Add(ops::kTranspose, {mixed}, {{ops::kPermutation, Ints{0, 2, 1, 3}}});
    return Reshape(Dense(Reshape(mixed, {texts, shape[2], heads * depth}), ChannelsOf(x)), shape);
  }

  TensorId RmsNorm(TensorId x) {
    const TensorId power = net_.Add(ops::kMean, {net_.Add(ops::kMul, {x, x})},
                                    {{ops::kAxes, Ints{3}}, {ops::kKeepDims, true}});
    const TensorId inverse =
        net_.Add(ops::kRsqrt, {net_.Add(ops::kAdd, {power, net_.Constant({}, {0.1F})})});
    return net_.Add(ops::kMul, {net_.Add(ops::kMul, {x, inverse}), net_.Random({ChannelsOf(x)})});
  }

  // Each row of pixels is a sequence of steps.
  TensorId Recurrent(TensorId x) {
    const Dims shape = ShapeOf(x);
    const int32_t cells = Between(2, 20);
    const bool gru = OneIn(2);
    RecurrentInputs inputs;
    inputs[ops::kSequence] = Reshape(x, {shape[0] * shape[1], shape[2], shape[3]});
    for (int gate = gru ? ops::kForgetGate : ops::kInputGate; gate < ops::kGateCount; ++gate) {
      inputs[ops::kInputWeights + gate] = net_.Random({cells, ChannelsOf(x)}, -0.3F, 0.3F);
      inputs[ops::kRecurrentWeights + gate] = net_.Random({cells, cells}, -0.3F, 0.3F);
      inputs[ops::kGateBiases + gate] = net_.Random({cells}, -0.5F, 0.5F);
    }
    Builder builder(net_.graph, fmt::format("recurrent_{}", net_.graph.nodes.size()));
    const RecurrentOutputs outputs =
        AddRecurrent(builder, gru ? ops::kGru : ops::kLstm, inputs, {{ops::kReverse, OneIn(2)}});
    return Reshape(outputs.sequence, {shape[0], shape[1], shape[2], cells});
  }

  TensorId GatherChannels(TensorId x) {
    Ints indices(Between(1, 20));
    for (int32_t& index : indices) index = Between(0, ChannelsOf(x) - 1);
    const Tensor form{fmt::format("c{}", net_.graph.tensors.size()),
                      DataType::kInt32,
                      {static_cast<int32_t>(indices.size())}};
    return net_.Add(ops::kGather, {x, AddConstant(net_.graph, form, indices)}, {{ops::kAxis, 3}});
  }

  // The data decides, but by a margin that no rounding can cross.
  TensorId Branch(TensorId x) {
    const TensorId level =
        net_.Add(ops::kMean, {net_.Add(ops::kTanh, {x})}, {{ops::kAxes, Ints{0, 1, 2, 3}}});
    const TensorId limit = net_.Constant({}, {OneIn(2) ? 2.0F : -2.0F});
    const TensorId condition = net_.Add(ops::kLess, {level, limit}, {}, DataType::kBool);
    return net_.Add(ops::kBranch, {condition, Dense(x, ChannelsOf(x)), Function(x)});
  }

  // Nodes whose reads depend on indices, on earlier steps or on a condition. Firmware plans have
  // no branches, so those come only with open shapes.
  TensorId Indirection(TensorId x) {
    switch (Between(0, open_ ? 2 : 1)) {
      case 0: return Recurrent(x);
      case 1: return GatherChannels(x);
      default: return Branch(x);
    }
  }

  // A residual block, of the kinds that back ends fuse.
  TensorId Block(TensorId x) {
    const int32_t channels = ChannelsOf(x);
    const int32_t wide = Pick<int32_t>({8, 32, 64});
    const Attributes same = {{ops::kSamePadding, true}};
    TensorId y = OneIn(4) ? RmsNorm(x) : x;
    switch (Between(0, 4)) {
      case 0: y = Dense(net_.Add(ops::kGelu, {Dense(y, wide)}), channels); break;
      case 1:
        y = Dense(net_.Add(ops::kMul, {net_.Add(ops::kSilu, {Dense(y, wide)}), Dense(y, wide)}),
                  channels);
        break;
      case 2: y = net_.Conv(net_.Relu(net_.Conv(y, wide, 3, same)), channels, 3, same); break;
      // Unbounded scores would make the softmax a choice, which any rounding may change.
      default: y = Attention(y == x ? RmsNorm(x) : y);
    }
    return net_.Add(ops::kAdd, {x, y});
  }

  std::mt19937 random_;
  bool open_;
  Net net_;
  std::vector<TensorId> made_;
};

}  // namespace

Graph RandomGraph(uint32_t seed) { return Generator(seed, false).Run(); }
Graph RandomOpenGraph(uint32_t seed) { return Generator(seed, true).Run(); }

}  // namespace octavo::testing
