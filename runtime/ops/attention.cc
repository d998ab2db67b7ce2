#include "runtime/ops/attention.h"

#include "runtime/ops/walk.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kHeads, kScoreScale, kEmptyRows, kInIntegers,
                                         kMultipliers};

bool IsJoined(const NodeView& node) {
  return !node.input(kKey).present() && !node.input(kValue).present();
}

Status CheckProjections(const NodeView& node) {
  const Shape queries = node.input(kQuery).shape;
  OCTAVO_TRY(CheckRank("queries", node.input(kQuery), 3));
  OCTAVO_TRY(CheckAttributeRange(node, kHeads, 1, queries[2]));
  const int32_t heads = node.get(kHeads);
  if (IsJoined(node)) {
    if (queries[2] % 3 == 0 && queries[2] / 3 % heads == 0) return {};
    return InvalidModel("rows of {} are not a query, key and value of {} heads", queries[2], heads);
  }
  OCTAVO_TRY(CheckRank("keys", node.input(kKey), 3));
  OCTAVO_TRY(CheckRank("values", node.input(kValue), 3));
  const Shape keys = node.input(kKey).shape;
  const Shape values = node.input(kValue).shape;
  if (keys[0] != queries[0] || keys[2] != queries[2])
    return InvalidModel("keys have shape {}, queries have {}", keys, queries);
  if (values[0] != keys[0] || values[1] != keys[1])
    return InvalidModel("values have shape {}, keys have {}", values, keys);
  if (keys[2] % heads == 0 && values[2] % heads == 0) return {};
  return InvalidModel("{} heads cannot share rows of {} and {}", heads, keys[2], values[2]);
}

Status CheckBroadcast(const char* role, const TensorView& tensor, const Shape& scores) {
  if (!tensor.present()) return {};
  bool fits = tensor.shape.rank() == 4 && tensor.shape[3] == scores[3];
  for (int axis = 0; fits && axis < 3; ++axis)
    fits = tensor.shape[axis] == 1 || tensor.shape[axis] == scores[axis];
  if (fits) return {};
  return InvalidModel("{} has shape {}, and the scores have {}", role, tensor.shape, scores);
}

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  OCTAVO_TRY(CheckProjections(node));
  const Attention attention = ReadAttention(node);
  const Shape scores = {attention.batch, attention.heads, attention.queries.count,
                        attention.keys.count};
  OCTAVO_TRY(CheckBroadcast("mask", node.input(kMask), scores));
  OCTAVO_TRY(CheckBroadcast("bias", node.input(kScoreBias), scores));
  shape = {attention.batch, attention.queries.count, attention.heads * attention.values.length};
  if (attention.keys.count <= kMaxAttentionKeys && attention.keys.length <= kMaxAttentionDepth)
    return {};
  return Unsupported("{} keys of {} values exceed the limits of {} and {}", attention.keys.count,
                     attention.keys.length, kMaxAttentionKeys, kMaxAttentionDepth);
}

Status Check(const NodeView& node) {
  const TensorView output = node.output(0);
  const TensorView mask = node.input(kMask);
  OCTAVO_TRY(CheckAttributeRange(node, kEmptyRows, 0, static_cast<int>(EmptyRows::kUnmasked)));
  const auto scale = BitCast<int32_t>(node.get(kScoreScale));
  if (scale < BitCast<int32_t>(0x1p-40F) || scale > BitCast<int32_t>(0x1p20F))
    return Unsupported("its scale is not from 2^-40 to 2^20");
  if (mask.present() && mask.type != DataType::kBool)
    OCTAVO_TRY(CheckType("mask", mask, DataType::kFloat32));
  for (const AttentionInput role : {kQuery, kKey, kValue, kScoreBias}) {
    const TensorView input = node.input(role);
    if (!input.present()) continue;
    OCTAVO_TRY(CheckType("an input", input, output.type));
    OCTAVO_TRY(CheckFloatOrQuantized(input, output));
    if (input.type == DataType::kInt16 && input.zero_point() != 0)
      return Unsupported("int16 input '{}' has a zero point", input.name);
  }
  if (output.type == DataType::kFloat32) return {};
  OCTAVO_TRY(CheckMultipliers(node, kAttentionMultipliers));
  for (size_t i = 0; i < kAttentionMultipliers; ++i) {
    const int32_t fraction = Multipliers(node)[i].fraction;
    if (fraction != 0 && fraction < 1 << 30) return InvalidModel("multiplier {} is not normal", i);
  }
  return {};
}

int64_t Macs(const NodeView& node) {
  const Attention shape = ReadAttention(node);
  return int64_t{shape.batch} * shape.queries.count * shape.heads * shape.keys.count *
         (int64_t{shape.keys.length} + shape.values.length);
}

Attention::Steps StepsOf(const TensorView& tensor) {
  if (tensor.shape.rank() != 4) return {};
  const auto step = [&](int axis) {
    return tensor.shape[axis] == 1 ? 0 : StrideOf(tensor.shape, axis);
  };
  return {step(0), step(1), step(2)};
}

}  // namespace

constexpr Family kAttentionFamily{
    .max_inputs = 5, .attributes = kAttributes, .infer = Infer, .check = Check, .macs = Macs};

Attention ReadAttention(const NodeView& node) {
  const int32_t heads = node.get(kHeads);
  const bool joined = IsJoined(node);
  const auto rows = [&](AttentionInput role) -> Attention::Rows {
    const Shape shape = node.input(joined ? kQuery : role).shape;
    if (!joined) return {role, 0, shape[2], shape[1], shape[2] / heads};
    return {kQuery, shape[2] / 3 * role, shape[2], shape[1], shape[2] / 3 / heads};
  };
  return {node.input(kQuery).shape[0],
          heads,
          rows(kQuery),
          rows(kKey),
          rows(kValue),
          StepsOf(node.input(kMask)),
          StepsOf(node.input(kScoreBias))};
}

}  // namespace octavo::ops
