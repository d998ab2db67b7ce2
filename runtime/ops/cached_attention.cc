#include "runtime/ops/cached_attention.h"

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAdvanceAttributes[] = {kContext};
constexpr AttributeSpec kAttentionAttributes[] = {kHeads, kScoreScale, kInterleavedPairs};

Status CheckShape(const char* role, const TensorView& tensor, const Shape& expected) {
  if (!tensor.present()) return InvalidModel("it has no {}", role);
  if (tensor.shape == expected) return {};
  return InvalidModel("{} has shape {}, expected {}", role, tensor.shape, expected);
}

Status CheckState(const char* role, const TensorView& tensor, DataType type) {
  if (tensor.kind != TensorKind::kState) return InvalidModel("{} is not a state", role);
  return CheckType(role, tensor, type);
}

Status InferAdvance(const NodeView& node, int /*output*/, Shape& shape) {
  OCTAVO_TRY(CheckShape("count", node.input(kTokenCount), {1}));
  OCTAVO_TRY(CheckAxis(1, node.input(kAdvancedBy).shape));
  shape = {node.input(kAdvancedBy).shape[1]};
  return CheckAttributeRange(node, kContext, 1, kMaxAttentionKeys);
}

Status CheckAdvance(const NodeView& node) {
  OCTAVO_TRY(CheckState("count", node.input(kTokenCount), DataType::kInt32));
  return CheckType("output", node.output(0), DataType::kInt32);
}

bool IsJoined(const NodeView& node) {
  return !node.input(kNewKeys).present() && !node.input(kNewValues).present();
}

Status CheckCacheShapes(const NodeView& node, const CachedAttention& shape) {
  const auto [batch, rows, heads, key_heads, depth, context, pairs, queries, keys, values] = shape;
  if (context % kKeyTile != 0)
    return InvalidModel("its context of {} is not a multiple of {}", context, kKeyTile);
  OCTAVO_TRY(
      CheckShape("value cache", node.input(kValueCache), {batch, key_heads, context, depth}));
  OCTAVO_TRY(CheckShape("key cache", node.input(kKeyCache),
                        {batch, key_heads, context / kKeyTile, depth, kKeyTile}));
  if (!node.input(kCacheScales).present()) return {};
  return CheckShape("scales", node.input(kCacheScales), {batch, key_heads, 2, context});
}

Status CheckRotation(const NodeView& node, const CachedAttention& shape) {
  if (!node.input(kCosines).present() && !node.input(kSines).present()) return {};
  OCTAVO_TRY(CheckShape("cosines", node.input(kCosines), {shape.rows, shape.pairs}));
  OCTAVO_TRY(CheckShape("sines", node.input(kSines), {shape.rows, shape.pairs}));
  if (shape.pairs <= shape.depth / 2) return {};
  return InvalidModel("a head of {} values has no {} pairs", shape.depth, shape.pairs);
}

Status InferAttention(const NodeView& node, int /*output*/, Shape& result) {
  OCTAVO_TRY(CheckRank("queries", node.input(kNewQueries), 3));
  OCTAVO_TRY(CheckRank("value cache", node.input(kValueCache), 4));
  const Shape cache = node.input(kValueCache).shape;
  constexpr int32_t kMaxHeads = 1 << 12;
  OCTAVO_TRY(CheckAttributeRange(node, kHeads, cache[1], kMaxHeads));
  if (cache[2] > kMaxAttentionKeys || cache[3] > kMaxAttentionDepth) {
    return Unsupported("{} keys of {} values exceed the limits of {} and {}", cache[2], cache[3],
                       kMaxAttentionKeys, kMaxAttentionDepth);
  }
  const CachedAttention shape = ReadCachedAttention(node);
  if (shape.heads % shape.key_heads != 0)
    return InvalidModel("{} heads cannot share the keys of {}", shape.heads, shape.key_heads);
  const auto rows_of = [&](int32_t heads) {
    return Shape{shape.batch, shape.rows, heads * shape.depth};
  };
  OCTAVO_TRY(CheckShape("queries", node.input(kNewQueries),
                        rows_of(shape.heads + (IsJoined(node) ? 2 * shape.key_heads : 0))));
  if (!IsJoined(node)) {
    OCTAVO_TRY(CheckShape("keys", node.input(kNewKeys), rows_of(shape.key_heads)));
    OCTAVO_TRY(CheckShape("values", node.input(kNewValues), rows_of(shape.key_heads)));
  }
  OCTAVO_TRY(CheckShape("positions", node.input(kTokenPositions), {shape.rows}));
  OCTAVO_TRY(CheckCacheShapes(node, shape));
  result = rows_of(shape.heads);
  return CheckRotation(node, shape);
}

Status CheckAttention(const NodeView& node) {
  for (const auto role : {kNewQueries, kNewKeys, kNewValues, kCosines, kSines}) {
    if (node.input(role).present())
      OCTAVO_TRY(CheckType("an input", node.input(role), DataType::kFloat32));
  }
  OCTAVO_TRY(CheckType("positions", node.input(kTokenPositions), DataType::kInt32));
  const TensorView scales = node.input(kCacheScales);
  if (scales.present()) OCTAVO_TRY(CheckState("scales", scales, DataType::kFloat32));
  const DataType stored = scales.present() ? DataType::kInt8 : DataType::kFloat32;
  OCTAVO_TRY(CheckState("key cache", node.input(kKeyCache), stored));
  OCTAVO_TRY(CheckState("value cache", node.input(kValueCache), stored));
  return CheckType("output", node.output(0), DataType::kFloat32);
}

// For a run that starts a text.
int64_t Macs(const NodeView& node) {
  const CachedAttention shape = ReadCachedAttention(node);
  return int64_t{node.output(0).elements()} * (int64_t{shape.rows} + 1);
}

}  // namespace

constexpr Family kAdvanceFamily{.min_inputs = 2,
                                .max_inputs = 2,
                                .attributes = kAdvanceAttributes,
                                .writes_state = true,
                                .infer = InferAdvance,
                                .check = CheckAdvance};

constexpr Family kCachedAttentionFamily{.min_inputs = 4,
                                        .max_inputs = 9,
                                        .attributes = kAttentionAttributes,
                                        .writes_state = true,
                                        .infer = InferAttention,
                                        .check = CheckAttention,
                                        .macs = Macs};

CachedAttention ReadCachedAttention(const NodeView& node) {
  const Shape queries = node.input(kNewQueries).shape;
  const Shape cache = node.input(kValueCache).shape;
  const int32_t heads = node.get(kHeads);
  const int32_t key_length = cache[1] * cache[3];
  const auto rows = [&](CachedAttentionInput input, int32_t before) -> CachedAttention::Rows {
    if (IsJoined(node)) return {kNewQueries, heads * cache[3] + before, queries[2]};
    return {input, 0, key_length};
  };
  const TensorView cosines = node.input(kCosines);
  return {.batch = queries[0],
          .rows = queries[1],
          .heads = heads,
          .key_heads = cache[1],
          .depth = cache[3],
          .context = cache[2],
          .pairs = cosines.present() ? cosines.shape.last() : 0,
          .queries = {kNewQueries, 0, queries[2]},
          .keys = rows(kNewKeys, 0),
          .values = rows(kNewValues, key_length)};
}

}  // namespace octavo::ops
