// Attention, in integers or in float32 steps.

#include "kernels/cuda/translate_floats.h"

namespace octavo::cuda {
namespace {

// That keep a multiprocessor busy. With fewer tiles of queries, more warps share each.
constexpr int64_t kBusyWarps = 16;

AttentionNode ReadNode(const NodeView& node, Assembler& to) {
  AttentionNode own = {};
  own.shape = ops::ReadAttention(node);
  own.heads = own.shape.heads;
  const ops::AttentionInput sources[] = {ops::kQuery, own.shape.keys.input, own.shape.values.input,
                                         ops::kMask, ops::kScoreBias};
  for (size_t role = 0; role < std::size(sources); ++role) {
    own.inputs[role] = to[node.input(sources[role])];
    own.zero_points[role] = node.input(sources[role]).zero_point();
  }
  own.output = to[node.output(0)];
  own.empty_rows = node.get(ops::kEmptyRows);
  own.scale = node.get(ops::kScoreScale);
  if (!node.output(0).is_quantized()) return own;
  for (size_t i = 0; i < ops::kAttentionMultipliers; ++i)
    own.multipliers[i] = ops::Multipliers(node)[i];
  own.codes = ops::ReadOutputCodes(node);
  return own;
}

// All but the pointers.
RoundedHeads SizeOf(const ops::Attention& shape) {
  const auto parts = [](int32_t count, int size) {
    return static_cast<int32_t>(DivideUp(count, size));
  };
  RoundedHeads rounded = {};
  rounded.tiles = parts(shape.queries.count, RoundedHeads::kQueries);
  rounded.spans = parts(shape.keys.count, RoundedHeads::kKeys);
  rounded.steps = parts(shape.keys.length, RoundedHeads::kDepth);
  rounded.groups = parts(shape.values.length, RoundedHeads::kColumns);
  rounded.mask_rows = shape.mask.row == 0 ? 1 : shape.queries.count;
  return rounded;
}

// Points the arrays into `scratch`, unless that is null, and gives the bytes that they take.
size_t PlaceHeads(RoundedHeads& rounded, int32_t heads, void* scratch) {
  size_t bytes = 0;
  const auto place = [&]<typename T>(T*& array, int64_t per_head) {
    if (scratch != nullptr) array = reinterpret_cast<T*>(static_cast<std::byte*>(scratch) + bytes);
    bytes += DivideUp(heads * per_head * static_cast<int64_t>(sizeof(T)), kChunk) * kChunk;
  };
  place(rounded.queries, rounded.query_chunks());
  place(rounded.keys, rounded.key_chunks());
  place(rounded.values, rounded.value_chunks());
  place(rounded.query_scales, rounded.padded_queries());
  place(rounded.summaries, 2);
  place(rounded.mask_peaks, int64_t{2} * rounded.mask_rows);
  place(rounded.offsets, int64_t{2} * rounded.padded_keys());
  return bytes;
}

// A team grows until its warps can keep all scores, or further while the GPU has room.
IntegerAttention Arrange(const AttentionNode& node, const RoundedHeads& rounded,
                         int multiprocessors) {
  const int64_t tiles = int64_t{node.all_heads()} * rounded.tiles;
  int shift = 0;
  const auto turns = [&] { return DivideUp(rounded.spans, 1 << shift); };
  while (1 << shift < IntegerAttention::kWarps &&
         turns() >
             (tiles << shift < kBusyWarps * multiprocessors ? 1 : IntegerAttention::kMaxKeptSpans))
    ++shift;
  return {node, rounded, rounded.tiles, shift,
          static_cast<int>(std::min<int64_t>(turns(), IntegerAttention::kMaxKeptSpans))};
}

}  // namespace

// The kernels count blocks and a head's Chunks in 32 bits, with some to spare.
bool SupportsAttention(const NodeView& node) {
  constexpr int64_t kLimit = 1 << 28;
  const ops::Attention shape = ops::ReadAttention(node);
  if (int64_t{shape.batch} * shape.heads * shape.queries.count > kLimit) return false;
  const RoundedHeads rounded = SizeOf(shape);
  return std::max({rounded.query_chunks(), rounded.key_chunks(), rounded.value_chunks()}) <= kLimit;
}

void TranslateAttention(const NodeView& node, Assembler& to) {
  const AttentionNode own = ReadNode(node, to);
  if (own.output.type == DataType::kFloat32 && !node.get(ops::kInIntegers))
    return to.Add(FloatAttention{own, own.shape.queries.count});
  RoundedHeads rounded = SizeOf(own.shape);
  PlaceHeads(rounded, own.all_heads(), to.Scratch(PlaceHeads(rounded, own.all_heads(), nullptr)));
  const auto query_blocks =
      static_cast<int32_t>(DivideUp(rounded.padded_queries(), RoundAttention::kQueries));
  to.Add(RoundAttention{own, rounded, ops::attention::ProductBits(own.shape.keys.length),
                        2 + query_blocks});
  to.Add(Arrange(own, rounded, to.traits().multiprocessors));
}

}  // namespace octavo::cuda
