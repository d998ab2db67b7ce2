#include "tests/cuda/networks.h"

#include <cmath>

#include "runtime/ops/all.h"
#include "support/error.h"
#include "tests/cuda/cases.h"
#include "tests/support/graphs.h"

namespace octavo::testing {
namespace {

// Weights are scaled to keep the variance of the activations, so that codes neither die out nor
// all saturate on the way through.
class Network {
 public:
  Network(int32_t batch, int32_t side, DataType type)
      : type_(type),
        input_(AddInput(graph_, {"image", type, {batch, side, side, 3}, Codes(0.015F, 0)})) {}

  TensorId input() const { return input_; }
  int32_t channels(TensorId id) const { return graph_[id].shape.last(); }

  TensorId Conv(TensorId x, int32_t outputs, int32_t taps, int32_t stride, bool rectified,
                float gain = 1) {
    return Weighted(ops::kConv, x, {outputs, taps, taps, channels(x)}, Window(stride), rectified,
                    gain);
  }
  TensorId Depthwise(TensorId x, int32_t stride) {
    return Weighted(ops::kDepthwiseConv, x, {1, 3, 3, channels(x)}, Window(stride), true, 1);
  }
  TensorId Add(TensorId a, TensorId b, bool rectified) {
    return Node(ops::kAdd, {a, b}, {}, rectified);
  }
  TensorId MaxPool(TensorId x) {
    Attributes attributes = Window(2);
    attributes.Set(ops::kWindowSize, Ints{3, 3});
    return Node(ops::kMaxPool, {x}, attributes, true);
  }

  OwnedModel Classify(TensorId x) {
    x = Node(ops::kMean, {x}, {{ops::kAxes, Ints{1, 2}}}, true);
    graph_.outputs = {Weighted(ops::kFullyConnected, x, {1000, channels(x)}, {}, false, 1)};
    return Compile(graph_);
  }

 private:
  static Attributes Window(int32_t stride) {
    return {{ops::kStrides, Ints{stride, stride}}, {ops::kSamePadding, true}};
  }
  Quantization Codes(float scale, int32_t zero_point) const {
    return type_ == DataType::kInt16 ? Quantization{{scale / 256}, {0}}
                                     : Quantization{{scale}, {zero_point}};
  }
  std::string NewName() const { return fmt::format("t{}", graph_.tensors.size()); }

  TensorId Node(const Operator& op, const std::vector<TensorId>& operands, Attributes attributes,
                bool rectified) {
    // Scales differ, as real ones do, so that no two adds have the same factors.
    const bool is_pool = &op == &ops::kMaxPool;
    const float spread =
        RandomFloats(1, static_cast<uint32_t>(graph_.tensors.size()), 0.8F, 1.2F)[0];
    Quantization codes = rectified ? Codes(spread * 6 / 255, -128) : Codes(spread * 0.05F, 3);
    if (is_pool) codes = graph_[operands[0]].quantization;
    // With zero as its lowest code, an int8 output is rectified by its range alone.
    if (rectified && op.traits.fuses_activation && !is_pool)
      attributes.Set(ops::kClamp, Floats{0, INFINITY});
    return AddNode(graph_, op, operands, {NewName(), type_, {}, codes}, attributes);
  }

  TensorId Weighted(const Operator& op, TensorId x, const Shape& filter,
                    const Attributes& attributes, bool rectified, float gain) {
    constexpr float kDeviationOfBytes = 74;
    const int32_t outputs = filter[op.rule.weight_axis];
    const auto seed = static_cast<uint32_t>(graph_.tensors.size());
    const int64_t depth = filter.elements() / outputs;
    const float scale =
        gain * std::sqrt((rectified ? 2.0F : 1.0F) / static_cast<float>(depth)) / kDeviationOfBytes;
    const Quantization codes{
        RandomFloats(outputs, seed, 0.8F * scale, 1.2F * scale), {0}, op.rule.weight_axis};
    const TensorId weights = AddConstant(graph_, {NewName(), DataType::kInt8, filter, codes},
                                         SeededBytes(filter.elements(), seed));
    const std::vector<float> values = RandomFloats(outputs, seed + 1, -500, 500);
    // The quantizer gives an int16 layer a bias of 64 bits, which selects its rounding.
    const TensorId bias = type_ == DataType::kInt16 ? Bias<int64_t>(DataType::kInt64, values)
                                                    : Bias<int32_t>(DataType::kInt32, values);
    return Node(op, {x, weights, bias}, attributes, rectified);
  }

  template <typename T>
  TensorId Bias(DataType type, const std::vector<float>& values) {
    return AddConstant(graph_, {NewName(), type, {static_cast<int32_t>(values.size())}},
                       std::vector<T>(values.begin(), values.end()));
  }

  DataType type_;
  Graph graph_;
  TensorId input_;
};

struct Stage {
  int32_t channels;
  int32_t blocks;
  int32_t stride;
};

}  // namespace

OwnedModel MakeMobileNetV2(int32_t batch, int32_t side, DataType type) {
  constexpr Stage kStages[] = {{24, 2, 2}, {32, 3, 2},  {64, 4, 2},
                               {96, 3, 1}, {160, 3, 2}, {320, 1, 1}};
  Network net(batch, side, type);
  TensorId x = net.Conv(net.Depthwise(net.Conv(net.input(), 32, 3, 2, true), 1), 16, 1, 1, false);
  for (const auto& [channels, blocks, stride] : kStages) {
    for (int32_t i = 0; i < blocks; ++i) {
      const TensorId wide =
          net.Depthwise(net.Conv(x, 6 * net.channels(x), 1, 1, true), i == 0 ? stride : 1);
      const TensorId narrow = net.Conv(wide, channels, 1, 1, false);
      x = i == 0 ? narrow : net.Add(x, narrow, false);
    }
  }
  return net.Classify(net.Conv(x, 1280, 1, 1, true));
}

OwnedModel MakeResNet50(int32_t batch, int32_t side, DataType type) {
  constexpr Stage kStages[] = {{64, 3, 1}, {128, 4, 2}, {256, 6, 2}, {512, 3, 2}};
  Network net(batch, side, type);
  TensorId x = net.MaxPool(net.Conv(net.input(), 64, 7, 2, true));
  for (const auto& [channels, blocks, stride] : kStages) {
    for (int32_t i = 0; i < blocks; ++i) {
      const TensorId inner =
          net.Conv(net.Conv(x, channels, 1, 1, true), channels, 3, i == 0 ? stride : 1, true);
      const TensorId residual = net.Conv(inner, 4 * channels, 1, 1, false, 0.5F);
      x = net.Add(i == 0 ? net.Conv(x, 4 * channels, 1, stride, false) : x, residual, true);
    }
  }
  return net.Classify(x);
}

}  // namespace octavo::testing
