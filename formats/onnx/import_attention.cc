// Attention and rotary embeddings, in ONNX's forms and in ONNX Runtime's.

#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "formats/onnx/conversions.h"
#include "formats/onnx/translators.h"

namespace octavo::onnx {
namespace {

// The axes of queries, keys and values once their heads are apart.
constexpr int kBatch = 0, kHeads = 1, kTokens = 2, kFeatures = 3;

std::string Describe(const NodeReader& node, TensorId id) {
  return ToString(node.dims(id), node.graph().axes);
}

void CheckRank(const NodeReader& node, const char* role, TensorId id, int rank) {
  if (node.rank(id) != rank)
    throw Error("{} of shape {} is not supported, only rank {}", role, Describe(node, id), rank);
}

// From [batch, tokens, heads * features] to [batch, tokens, heads, features].
TensorId Unflatten(NodeReader& node, TensorId x, int32_t heads) {
  CheckRank(node, "an input", x, 3);
  const Dims shape = node.dims(x);
  const int32_t width = shape[2].fixed();
  if (heads < 1 || width % heads != 0)
    throw Error("{} features cannot form {} heads", width, heads);
  return node.Reshape(x, {shape[0], shape[1], heads, width / heads});
}

TensorId SplitHeads(NodeReader& node, TensorId x, int32_t heads) {
  return node.Transpose(Unflatten(node, x, heads), {0, 2, 1, 3});
}

TensorId JoinHeads(NodeReader& node, TensorId x) {
  const Dims shape = node.dims(x);
  return node.Reshape(node.Transpose(x, {0, 2, 1, 3}),
                      {shape[kBatch], shape[kTokens], shape[kHeads] * shape[kFeatures]});
}

// Gives a head of keys or values to each head of queries in its group.
TensorId RepeatHeads(NodeReader& node, TensorId x, const Dim& heads) {
  Dims shape = node.dims(x);
  if (shape[kHeads] == heads) return x;
  const int32_t groups = shape[kHeads].fixed();
  if (groups < 1 || heads.fixed() % groups != 0)
    throw Error("{} heads cannot form {} groups", heads.fixed(), groups);
  const TensorId repeated = node.BroadcastTo(node.Reshape(x, WithAxis(shape, kHeads + 1)),
                                             WithAxis(shape, kHeads + 1, heads.fixed() / groups));
  shape[kHeads] = heads;
  return node.Reshape(repeated, shape);
}

// What all forms of attention come down to.
struct Attention {
  // [batch, heads, tokens, features]. Keys and values may have fewer heads.
  TensorId query = kNoTensor;
  TensorId key = kNoTensor;
  TensorId value = kNoTensor;
  Dim past = 0;  // How many keys come before the first query.

  std::optional<float> scale;  // 1 / sqrt(features) if absent.
  float softcap = 0;           // If positive, scores become softcap * tanh(score / softcap).
  // These broadcast to the scores: [batch, heads, queries, keys].
  std::vector<TensorId> addends;
  TensorId allowed = kNoTensor;
  bool causal = false;
  // A query whose scores are all -infinity gives zeros, and not NaN.
  bool zero_if_all_masked = false;
};

// Puts earlier keys and values in front, if there are any.
void PrependPast(NodeReader& node, Attention& attention, TensorId keys, TensorId values) {
  if (keys == kNoTensor && values == kNoTensor) return;
  if (keys == kNoTensor || values == kNoTensor) throw Error("it has only half of its past");
  for (const TensorId past : {keys, values}) CheckRank(node, "a past", past, 4);
  attention.past = node.dims(keys)[kTokens];
  attention.key = node.Concat({keys, attention.key}, kTokens);
  attention.value = node.Concat({values, attention.value}, kTokens);
}

TensorId CheckedMask(const NodeReader& node, TensorId mask, TensorId scores) {
  const Ints own = node.dims(mask).values();
  const Ints whole = node.dims(scores).values();
  const auto fits = [](int32_t extent, int32_t wanted) { return extent == 1 || extent == wanted; };
  if (own.size() <= whole.size() && std::equal(own.rbegin(), own.rend(), whole.rbegin(), fits))
    return mask;
  throw Error("a mask of shape {} is not supported for scores of shape {}", Describe(node, mask),
              Describe(node, scores));
}

TensorId Mask(NodeReader& node, const Attention& attention, TensorId scores) {
  for (const TensorId addend : attention.addends)
    scores = node.Add(ops::kAdd, {scores, CheckedMask(node, addend, scores)});
  TensorId allowed = attention.allowed;
  if (allowed != kNoTensor) CheckedMask(node, allowed, scores);
  if (attention.causal) {
    const Dims shape = node.dims(scores);
    const TensorId earlier = Triangle(node, shape[2], shape[3], attention.past, /*upper=*/false);
    allowed = allowed == kNoTensor ? earlier : node.Add(ops::kMinimum, {allowed, earlier});
  }
  if (allowed == kNoTensor) return scores;
  return node.Select(allowed, scores, node.Scalar(scores, -INFINITY));
}

struct Attended {
  TensorId result;    // [batch, heads, queries, features]
  TensorId products;  // Of the queries and the keys, which `scale` turns into scores.
  float scale;
  TensorId weights;
};

// Spelled out in the terms that exporters use, so that passes meet no new form.
Attended Attend(NodeReader& node, const Attention& attention) {
  const Dims shape = node.dims(attention.query);
  const TensorId key = RepeatHeads(node, attention.key, shape[kHeads]);
  const TensorId value = RepeatHeads(node, attention.value, shape[kHeads]);
  const float scale = attention.scale ? *attention.scale
                                      : 1 / std::sqrt(static_cast<float>(shape[kFeatures].fixed()));
  TensorId scores = node.Add(ops::kMatMul, {attention.query, node.Transpose(key, {0, 1, 3, 2})});
  const TensorId products = scores;
  if (attention.softcap > 0) {
    scores = node.Add(ops::kTanh, {Scaled(node, scores, scale / attention.softcap)});
    scores = Scaled(node, scores, attention.softcap);
  } else {
    scores = Scaled(node, scores, scale);
  }
  TensorId weights = node.Add(ops::kSoftmax, {Mask(node, attention, scores)});
  if (attention.zero_if_all_masked) {
    const TensorId is_nan = node.Compare(ops::kNotEqual, weights, weights);
    weights = node.Select(is_nan, node.Scalar(weights, 0), weights);
  }
  return {node.Add(ops::kMatMul, {weights, value}), products, scale, weights};
}

void TranslateAttention(NodeReader& node) {
  node.Require("softmax_precision", 1);
  node.Require("left_window_size", -1);
  node.Require("right_window_size", -1);
  const bool flat = node.rank(node.Input(0)) == 3;
  const auto operand = [&](size_t index, const char* heads) {
    const TensorId x = node.Input(index);
    if (flat) return SplitHeads(node, x, node.Int(heads));
    CheckRank(node, "an input", x, 4);
    if (node.Has(heads)) node.Require(heads, node.dims(x)[kHeads].fixed());
    return x;
  };
  Attention attention;
  attention.query = operand(0, "q_num_heads");
  attention.key = operand(1, "kv_num_heads");
  attention.value = operand(2, "kv_num_heads");
  const std::array past = {node.OptionalInput(4), node.OptionalInput(5)};
  PrependPast(node, attention, past[0], past[1]);
  if (node.Has("scale")) attention.scale = node.Real("scale");
  attention.softcap = node.Real("softcap", 0);
  attention.causal = node.Int("is_causal", 0) != 0;
  if (const TensorId mask = node.OptionalInput(3); mask != kNoTensor) {
    attention.zero_if_all_masked = true;
    if (node.type(mask) == DataType::kBool) {
      attention.allowed = mask;
    } else {
      attention.addends = {node.Cast(mask, DataType::kFloat32)};
    }
  }
  const auto [result, products, scale, weights] = Attend(node, attention);
  node.SetOutput(flat ? JoinHeads(node, result) : result);
  node.SetOutput(attention.key, 1);
  node.SetOutput(attention.value, 2);
  // Releases of ONNX disagree on which of modes 1 and 2 has the mask, and which the cap.
  const int32_t mode = node.Int("qk_matmul_output_mode", 0);
  if (!node.HasOutput(3)) return;
  if (mode != 0 && mode != 3) throw Error("qk_matmul_output_mode {} is not supported", mode);
  node.SetOutput(mode == 0 ? Scaled(node, products, scale) : weights, 3);
}

// Which keys one of ONNX Runtime's integer masks leaves, as [batch, 1, 1 or queries, keys].
TensorId UnpaddedKeys(NodeReader& node, TensorId mask, const Dim& batch, const Dim& keys) {
  Dims shape = node.dims(mask);
  if (shape.rank() == 2 || shape.rank() == 3) {
    while (shape.rank() < 4) shape = WithAxis(shape, 1);
    const TensorId flags = node.Reshape(mask, shape);
    return node.Compare(ops::kLess, node.Scalar(flags, 0), flags);
  }
  // Where each sample ends, and perhaps then where each starts.
  const bool has_starts = shape.values() == Dims{batch * 2}.values();
  if (!has_starts && shape.values() != Dims{batch}.values())
    throw Error("a mask of shape {} is not supported", Describe(node, mask));
  const auto per_sample = [&](const Dim& first) {
    return node.Reshape(has_starts ? node.Slice(mask, 0, first, first + batch) : mask,
                        {batch, 1, 1, 1});
  };
  const TensorId positions = Positions(node, node.type(mask), keys);
  const TensorId before_end = node.Compare(ops::kLess, positions, per_sample(0));
  if (!has_starts) return before_end;
  return node.Add(ops::kMinimum,
                  {before_end, node.Compare(ops::kLessEqual, per_sample(batch), positions)});
}

// The rest of ONNX Runtime's two operators, given the queries, keys and values.
TensorId AttendAsOnnxRuntime(NodeReader& node, Attention attention, TensorId mask, TensorId bias) {
  const Dims queries = node.dims(attention.query);
  const Dim keys = node.dims(attention.key)[kTokens];
  if (node.Real("scale", 0) != 0) attention.scale = node.Real("scale");
  attention.causal = node.Int("unidirectional", 0) != 0;
  if (attention.causal && (attention.past + queries[kTokens]).value() != keys.value())
    throw Error("unidirectional is not supported for keys of another length than the queries");
  if (bias != kNoTensor) attention.addends.push_back(bias);
  const float penalty = node.Real("mask_filter_value", -10000);
  if (mask != kNoTensor) {
    const std::array operands = {UnpaddedKeys(node, mask, queries[kBatch], keys),
                                 node.Constant({}, {0}), node.Constant({}, {penalty})};
    attention.addends.push_back(node.Select(operands[0], operands[1], operands[2]));
  }
  return JoinHeads(node, Attend(node, attention).result);
}

// The columns that belong to the queries, to the keys and to the values.
std::array<TensorId, 3> SplitColumns(NodeReader& node, TensorId joined, const Ints& widths) {
  std::array<TensorId, 3> parts = {kNoTensor, kNoTensor, kNoTensor};
  if (joined == kNoTensor) return parts;
  if (widths.size() != 3 || std::ranges::min(widths) < 1 ||
      node.dims(joined).last() != std::accumulate(widths.begin(), widths.end(), int64_t{0})) {
    throw Error("a shape of {} does not fit its queries, keys and values", Describe(node, joined));
  }
  for (int32_t i = 0, begin = 0; i < 3; begin += widths[i++])
    parts[i] = node.Slice(joined, -1, begin, begin + widths[i]);
  return parts;
}

// With the three projections, which come apart so that each result has a range of its own.
void ProjectAndAttend(NodeReader& node, TensorId x, TensorId joined, TensorId mask, TensorId past,
                      TensorId addend) {
  node.Require("do_rotary", 0);
  node.Ignore("rotary_embedding_dim");
  node.Require("past_present_share_buffer", 0);
  CheckRank(node, "a weight", joined, 2);
  Ints widths = node.IntList("qkv_hidden_sizes");
  if (widths.empty()) widths.assign(3, node.shape(joined)[1] / 3);
  const std::array weights = SplitColumns(node, joined, widths);
  const std::array biases = SplitColumns(node, node.OptionalInput(2), widths);
  const auto project = [&](size_t i) {
    return SplitHeads(node, PlusOptional(node, Multiply(node, x, weights[i]), biases[i]),
                      node.Int("num_heads"));
  };
  Attention attention;
  attention.query = project(0);
  attention.key = project(1);
  attention.value = project(2);
  // Its past and its present are the keys and the values, stacked.
  if (past != kNoTensor) {
    CheckRank(node, "a past", past, 5);
    const Dims shape = WithoutAxis(node.dims(past), 0);
    const TensorId keys = node.Reshape(node.Slice(past, 0, 0, 1), shape);
    PrependPast(node, attention, keys, node.Reshape(node.Slice(past, 0, 1, INT32_MAX), shape));
  }
  if (node.HasOutput(1)) {
    const Dims shape = WithAxis(node.dims(attention.key), 0);
    node.SetOutput(
        node.Concat({node.Reshape(attention.key, shape), node.Reshape(attention.value, shape)}, 0),
        1);
  }
  node.SetOutput(AttendAsOnnxRuntime(node, attention, mask, addend));
}

void TranslateProjectedAttention(NodeReader& node) {
  const std::array inputs = {node.Input(0), node.Input(1), node.OptionalInput(3),
                             node.OptionalInput(4), node.OptionalInput(5)};
  ProjectAndAttend(node, inputs[0], inputs[1], inputs[2], inputs[3], inputs[4]);
}

void TranslateQuantizedAttention(NodeReader& node) {
  const TensorId x = Dequantize(node, node.Input(0), {node.Input(3), node.OptionalInput(6), -1});
  const TensorId joined =
      Dequantize(node, node.Input(1), {node.Input(4), node.OptionalInput(7), -1});
  ProjectAndAttend(node, x, joined, node.OptionalInput(5), node.OptionalInput(8), kNoTensor);
}

void TranslateMultiHeadAttention(NodeReader& node) {
  const int32_t heads = node.Int("num_heads");
  CheckRank(node, "a query", node.Input(0), 3);
  if (node.OptionalInput(2) == kNoTensor) throw Error("packed keys and values are not supported");
  const std::array inputs = {node.Input(0), node.Input(1), node.Input(2)};
  // Keys and values whose heads are apart come from an earlier run, and have had their bias.
  const bool cached = node.rank(inputs[1]) == 4 && node.rank(inputs[2]) == 4;
  const int32_t width = node.dims(inputs[0]).last().fixed();
  const int32_t value_width = (node.dims(inputs[2]).last() * (cached ? heads : 1)).fixed();
  const std::array biases = SplitColumns(node, node.OptionalInput(3), {width, width, value_width});
  const auto split = [&](size_t i) {
    return SplitHeads(node, PlusOptional(node, inputs[i], biases[i]), heads);
  };
  Attention attention;
  attention.query = split(0);
  attention.key = cached ? inputs[1] : split(1);
  attention.value = cached ? inputs[2] : split(2);
  const std::array past = {node.OptionalInput(6), node.OptionalInput(7)};
  PrependPast(node, attention, past[0], past[1]);
  const TensorId mask = node.OptionalInput(4);
  node.SetOutput(AttendAsOnnxRuntime(node, attention, mask, node.OptionalInput(5)));
  node.SetOutput(attention.key, 1);
  node.SetOutput(attention.value, 2);
}

// Turns pairs of each head's first features. The angles are [batch, tokens, pairs], and `heads` is
// for an input that does not have them apart.
TensorId Rotate(NodeReader& node, TensorId input, int32_t heads, TensorId cosines, TensorId sines) {
  const bool flat = node.rank(input) != 4;
  const TensorId x = flat ? Unflatten(node, input, heads) : input;
  Dims shape = node.dims(x);
  const int32_t features = shape[kFeatures].fixed();
  const int32_t stated = node.Int("rotary_embedding_dim", 0);
  const int32_t turned = stated != 0 ? stated : features;
  for (TensorId* table : {&cosines, &sines}) {
    CheckRank(node, "a table of angles", *table, 3);
    const Dims angles = node.dims(*table);
    if (turned < 2 || turned > features || angles.last() * 2 != turned) {
      throw Error("{} angles are not supported for turning {} of {} features",
                  angles.last().value(), turned, features);
    }
    *table = node.Reshape(*table, WithAxis(angles, flat ? 2 : 1));
  }
  // A pair is two neighbours, or else one feature from each half.
  const bool interleaved = node.Int("interleaved", 0) != 0;
  const auto member = [&](int32_t which) {
    if (interleaved) return node.Slice(x, RangesAlong(shape.rank(), kFeatures, which, turned, 2));
    return node.Slice(x, kFeatures, turned / 2 * which, turned / 2 * (which + 1));
  };
  const TensorId first = member(0);
  const TensorId second = member(1);
  const auto blend = [&](const Operator& op, TensorId of_first, TensorId of_second) {
    const TensorId sum = node.Add(
        op, {node.Add(ops::kMul, {first, of_first}), node.Add(ops::kMul, {second, of_second})});
    return interleaved ? node.Reshape(sum, WithAxis(node.dims(sum), -1)) : sum;
  };
  shape[kFeatures] = turned;
  TensorId result = node.Reshape(
      node.Concat({blend(ops::kSub, cosines, sines), blend(ops::kAdd, sines, cosines)}, -1), shape);
  if (turned < features) result = node.Concat({result, node.Slice(x, -1, turned, features)}, -1);
  return node.Reshape(result, node.dims(input));
}

TensorId RowsAt(NodeReader& node, TensorId table, TensorId positions) {
  return positions == kNoTensor ? table : node.Add(ops::kGather, {table, positions});
}

void TranslateRotaryEmbedding(NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId positions = node.OptionalInput(3);
  const TensorId cosines = RowsAt(node, node.Input(1), positions);
  const TensorId sines = RowsAt(node, node.Input(2), positions);
  node.SetOutput(Rotate(node, x, node.Int("num_heads", 0), cosines, sines));
}

void TranslateOnnxRuntimeRotaryEmbedding(NodeReader& node) {
  node.Require("is_packed_batching", 0);
  if (node.Real("scale", 1) != 1) throw Error("scale {} is not supported", node.Real("scale"));
  const TensorId x = node.Input(0);
  const Dims shape = node.dims(x);
  TensorId positions = node.Input(1);
  if (node.rank(positions) < 2) {  // It is only the first token's.
    const Dim& tokens = shape[ResolveAxis(-2, shape.rank())];
    positions = node.Add(ops::kAdd, {node.Reshape(positions, {1, 1}),
                                     Positions(node, node.type(positions), tokens)});
  }
  const TensorId cosines = RowsAt(node, node.Input(2), positions);
  const TensorId sines = RowsAt(node, node.Input(3), positions);
  int32_t heads = node.Int("num_heads", 0);
  if (heads == 0) heads = FloorDivide(shape.last(), Max(node.dims(cosines).last() * 2, 1)).fixed();
  node.SetOutput(Rotate(node, x, heads, cosines, sines));
}

}  // namespace

Translators AttentionTranslators() {
  return {
      {"Attention", TranslateAttention},
      {"RotaryEmbedding", TranslateRotaryEmbedding},
      {"com.microsoft.Attention", TranslateProjectedAttention},
      {"com.microsoft.MultiHeadAttention", TranslateMultiHeadAttention},
      {"com.microsoft.QAttention", TranslateQuantizedAttention, kTakesCodes},
      {"com.microsoft.RotaryEmbedding", TranslateOnnxRuntimeRotaryEmbedding},
  };
}

}  // namespace octavo::onnx
