// Normalizations and softmax.

#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

// The defaults of ONNX's own operators, and of ONNX Runtime's fused ones.
constexpr float kOnnxEpsilon = 1e-5F;
constexpr float kFusedEpsilon = 1e-12F;

// 1 / sqrt(variance + epsilon)
TensorId InverseDeviation(NodeReader& node, TensorId variance,
                          float default_epsilon = kOnnxEpsilon) {
  const TensorId epsilon = node.Scalar(variance, node.Real("epsilon", default_epsilon));
  return node.Add(ops::kRsqrt, {node.Add(ops::kAdd, {variance, epsilon})});
}

struct Moments {
  Moments(NodeReader& node, TensorId x, const Ints& axes, float default_epsilon = kOnnxEpsilon)
      : mean(Reduce(node, ops::kMean, x, axes)),
        centred(node.Add(ops::kSub, {x, mean})),
        inverse_deviation(InverseDeviation(
            node, Reduce(node, ops::kMean, node.Add(ops::kSquare, {centred}), axes),
            default_epsilon)) {}

  TensorId mean;
  TensorId centred;
  TensorId inverse_deviation;
};

TensorId Standardize(NodeReader& node, TensorId x, const Ints& axes) {
  const Moments moments(node, x, axes);
  return node.Add(ops::kMul, {moments.centred, moments.inverse_deviation});
}

TensorId PerChannel(NodeReader& node, size_t index, const Dim& count) {
  const int32_t channels = count.fixed();
  const TensorId id = node.Input(index);
  if (node.shape(id) == Shape{channels}) return id;
  throw Error("input {} has shape {}, expected [{}]", index, ToString(node.shape(id)), channels);
}

TensorId ScaleAndShift(NodeReader& node, TensorId x, TensorId gain, TensorId offset) {
  return node.Add(ops::kAdd, {node.Add(ops::kMul, {x, gain}), offset});
}

void TranslateBatchNormalization(NodeReader& node) {
  node.Require("spatial", 1);
  const TensorId x = node.ChannelsLast(node.Input(0));
  const auto operand = [&](size_t index) { return PerChannel(node, index, node.dims(x).last()); };
  TensorId mean = operand(3);
  TensorId variance = operand(4);
  const float momentum = node.Real("momentum", 0.9F);
  // It then takes the input's own statistics. PyTorch writes this to standardize weights.
  if (node.Int("training_mode", 0) != 0) {
    const Ints axes = AxesBetween(0, node.rank(x) - 1);
    mean = Reduce(node, ops::kMean, x, axes, /*keep=*/false);
    variance = Reduce(node, ops::kMean, (Value(node, x) - mean).Apply(ops::kSquare), axes, false);
    for (const size_t i : {1, 2}) {
      const Value kept = Value(node, operand(2 + i)) * momentum;
      node.SetOutput(kept + kept.Like(i == 1 ? mean : variance) * (1 - momentum), i);
    }
  }
  const TensorId gain = node.Add(ops::kMul, {operand(1), InverseDeviation(node, variance)});
  const TensorId offset = node.Add(ops::kSub, {operand(2), node.Add(ops::kMul, {mean, gain})});
  node.SetOutput(node.ChannelsFirst(ScaleAndShift(node, x, gain, offset)));
}

void TranslateInstanceNormalization(NodeReader& node) {
  const TensorId x = node.ChannelsLast(node.Input(0));
  const TensorId gain = PerChannel(node, 1, node.dims(x).last());
  const TensorId offset = PerChannel(node, 2, node.dims(x).last());
  const TensorId standard = Standardize(node, x, AxesBetween(1, node.rank(x) - 1));
  node.SetOutput(node.ChannelsFirst(ScaleAndShift(node, standard, gain, offset)));
}

void TranslateGroupNormalization(NodeReader& node) {
  node.Require("stash_type", 1);
  const TensorId x = node.ChannelsLast(node.Input(0));
  const Dims shape = node.dims(x);
  const int32_t channels = shape.last().fixed();
  const int32_t groups = node.Int("num_groups");
  if (groups < 1 || channels % groups != 0) {
    throw Error("{} channels cannot form {} groups", channels, groups);
  }
  const int32_t members = channels / groups;
  // Before opset 21 the gain and offset are those of a group.
  const auto operand = [&](size_t index) {
    return node.Reshape(PerChannel(node, index, node.opset() < 21 ? groups : channels),
                        {groups, -1});
  };
  const TensorId gain = operand(1);
  const TensorId offset = operand(2);
  const TensorId standard =
      Standardize(node, node.Reshape(x, {shape[0], -1, groups, members}), {1, 3});
  node.SetOutput(
      node.ChannelsFirst(node.Reshape(ScaleAndShift(node, standard, gain, offset), shape)));
}

Ints NormalizedAxes(NodeReader& node, TensorId x) {
  node.Require("stash_type", 1);
  return AxesBetween(ResolveAxis(node.Int("axis", -1), node.rank(x)), node.rank(x));
}

// Spelled out, since its statistics can be outputs. RecognizeLayerNorms makes it one node again.
// The gain is that input, and the offset, if any, is the next.
TensorId LayerNorm(NodeReader& node, const Moments& moments, size_t gain) {
  const TensorId standard = node.Add(ops::kMul, {moments.centred, moments.inverse_deviation});
  const TensorId scaled = node.Add(ops::kMul, {standard, node.Input(gain)});
  return PlusOptional(node, scaled, node.OptionalInput(gain + 1));
}

TensorId RmsNorm(NodeReader& node, TensorId x, const Ints& axes, size_t gain,
                 float default_epsilon) {
  const TensorId power = Reduce(node, ops::kMean, node.Add(ops::kSquare, {x}), axes);
  const TensorId y = node.Add(ops::kMul, {x, InverseDeviation(node, power, default_epsilon)});
  return node.Add(ops::kMul, {y, node.Input(gain)});
}

void TranslateLayerNormalization(NodeReader& node) {
  const TensorId x = node.Input(0);
  const Moments moments(node, x, NormalizedAxes(node, x));
  node.SetOutput(LayerNorm(node, moments, /*gain=*/1));
  node.SetOutput(moments.mean, 1);
  node.SetOutput(moments.inverse_deviation, 2);
}

void TranslateRmsNormalization(NodeReader& node) {
  const TensorId x = node.Input(0);
  node.SetOutput(RmsNorm(node, x, NormalizedAxes(node, x), /*gain=*/1, kOnnxEpsilon));
}

Ints LastAxis(const NodeReader& node, TensorId x) { return {ResolveAxis(-1, node.rank(x))}; }

// The residual sum, which is also an output. The bias comes first, to join the layer before it.
TensorId SkipSum(NodeReader& node, size_t bias) {
  const TensorId x = node.Input(0);
  const TensorId biased = PlusOptional(node, x, node.OptionalInput(bias));
  const TensorId sum = node.Add(ops::kAdd, {biased, node.Input(1)});
  node.SetOutput(sum, 3);
  return sum;
}

void TranslateSkipLayerNormalization(NodeReader& node) {
  const TensorId sum = SkipSum(node, /*bias=*/4);
  const Moments moments(node, sum, LastAxis(node, sum), kFusedEpsilon);
  node.SetOutput(LayerNorm(node, moments, /*gain=*/2));
}

void TranslateSkipRmsNormalization(NodeReader& node) {
  const TensorId sum = SkipSum(node, /*bias=*/3);
  node.SetOutput(RmsNorm(node, sum, LastAxis(node, sum), /*gain=*/2, kFusedEpsilon));
}

// BERT's embeddings of words, positions and segments. It also counts each sample's tokens.
void TranslateEmbedLayerNormalization(NodeReader& node) {
  node.Ignore("mask_index_type");  // It only says whether that output is there.
  const TensorId words = node.Input(0);
  ThrowIfFailed(ops::CheckRank("first input", node.graph().View(words), 2));
  const Dims shape = node.dims(words);
  const auto embed = [&](size_t table, TensorId ids) {
    return node.Add(ops::kGather, {node.Input(table), ids});
  };
  TensorId positions = node.OptionalInput(8);
  if (positions == kNoTensor) positions = Positions(node, DataType::kInt32, shape[1]);
  TensorId sum = node.Add(ops::kAdd, {embed(2, words), embed(3, positions)});
  if (const TensorId segments = node.OptionalInput(1); segments != kNoTensor)
    sum = node.Add(ops::kAdd, {sum, embed(4, segments)});
  TensorId mask = node.OptionalInput(7);
  if (mask == kNoTensor) mask = node.BroadcastTo(node.Scalar(words, 0), shape);
  const TensorId kept = node.Compare(ops::kEqual, mask, node.Scalar(mask, 1));
  node.SetOutput(Reduce(node, ops::kSum, node.Cast(kept, DataType::kInt32), {1}, false), 1);
  node.SetOutput(sum, 2);
  const Moments moments(node, sum, LastAxis(node, sum), kFusedEpsilon);
  node.SetOutput(LayerNorm(node, moments, /*gain=*/5));
}

void TranslateLpNormalization(NodeReader& node) {
  const TensorId x = node.Input(0);
  const int32_t p = node.Int("p", 2);
  if (p != 1 && p != 2) throw Error("p {} is not supported", p);
  const Ints axes = {ResolveAxis(node.Int("axis", -1), node.rank(x))};
  TensorId norm = Reduce(node, ops::kSum, node.Add(p == 1 ? ops::kAbs : ops::kSquare, {x}), axes);
  if (p == 2) norm = node.Add(ops::kSqrt, {norm});
  // A row of zeros stays so.
  node.SetOutput(node.Add(ops::kDiv, {x, node.Add(ops::kMaximum, {norm, node.Scalar(x, 1e-37)})}));
}

void TranslateMeanVarianceNormalization(NodeReader& node) {
  const Value x(node, node.Input(0));
  const Ints axes =
      ResolveAxes(node.Has("axes") ? node.IntList("axes") : Ints{0, 2, 3}, node.rank(x));
  const Value centred = x - Reduce(node, ops::kMean, x, axes);
  const Value variance = x.Like(Reduce(node, ops::kMean, centred.Apply(ops::kSquare), axes));
  node.SetOutput(centred / (variance.Apply(ops::kSqrt) + 1e-9));
}

template <const Operator& kOp>
void TranslateSoftmax(NodeReader& node) {
  node.SetOutput(Softmax(node, kOp, node.Input(0), node.opset()));
}

}  // namespace

TensorId Softmax(NodeReader& node, const Operator& op, TensorId input, int64_t opset) {
  const Dims shape = node.dims(input);
  const int axis = ResolveAxis(node.Int("axis", opset < 13 ? 1 : -1), shape.rank());
  if (opset >= 13 || axis == shape.rank() - 1) {
    return node.MoveAxis(node.Add(op, {node.MoveAxis(input, axis, -1)}), -1, axis);
  }
  // Until then it took all the axes from that one on as a single row.
  const Dim rows = shape.elements(0, axis);
  return node.Reshape(node.Add(op, {node.Reshape(input, {rows, -1})}), shape);
}

Translators NormalizationTranslators() {
  return {
      {"BatchNormalization", TranslateBatchNormalization},
      {"GroupNormalization", TranslateGroupNormalization},
      {"InstanceNormalization", TranslateInstanceNormalization},
      {"LayerNormalization", TranslateLayerNormalization},
      {"LpNormalization", TranslateLpNormalization},
      {"MeanVarianceNormalization", TranslateMeanVarianceNormalization},
      {"RMSNormalization", TranslateRmsNormalization},
      {"SimplifiedLayerNormalization", TranslateRmsNormalization},
      {"LogSoftmax", TranslateSoftmax<ops::kLogSoftmax>},
      {"Softmax", TranslateSoftmax<ops::kSoftmax>},
      {"com.microsoft.EmbedLayerNormalization", TranslateEmbedLayerNormalization},
      {"com.microsoft.SkipLayerNormalization", TranslateSkipLayerNormalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", TranslateSkipRmsNormalization},
  };
}

}  // namespace octavo::onnx
