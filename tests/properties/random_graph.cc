#include "tests/properties/random_graph.h"

#include <random>

#include "graph/edit/builder.h"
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
      made_.push_back((this->*Pick<Step>({&Generator::Layer, &Generator::Layer,
                                          &Generator::Function, &Generator::Arithmetic,
                                          &Generator::Movement, &Generator::Reduction}))(x));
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

  Attributes Window() {
    return {{ops::kSamePadding, true}, {ops::kStrides, Ints{Between(1, 2), Between(1, 2)}}};
  }

  TensorId Layer(TensorId x) {
    const int32_t channels = ChannelsOf(x);
    const int32_t outputs = Between(1, 20);
    switch (Between(0, 3)) {
      case 0: return net_.Dense(x, outputs, {{ops::kKeepDims, true}});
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
      case 1:
        return net_.Add(ops::kReshape, {x},
                        {{ops::kShape, Dims{shape[0], shape[2], shape[1], -1}}});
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
        const TensorId scores = net_.Add(ops::kMatMul, {x, x}, {{ops::kTransposed, Ints{0, 1}}});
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

  std::mt19937 random_;
  bool open_;
  Net net_;
  std::vector<TensorId> made_;
};

}  // namespace

Graph RandomGraph(uint32_t seed) { return Generator(seed, false).Run(); }
Graph RandomOpenGraph(uint32_t seed) { return Generator(seed, true).Run(); }

}  // namespace octavo::testing
