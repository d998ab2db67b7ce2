// Attention, in integers or in float32 steps.

#include "kernels/cuda/translate_floats.h"

namespace octavo::cuda {
namespace {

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
RoundedHeads PatchesOf(const ops::Attention& shape) {
  const auto patches = [](const ops::Attention::Rows& rows) {
    return RoundedHeads::Patches{nullptr, SpansOf(rows.count), SpansOf(rows.length)};
  };
  RoundedHeads rounded = {};
  rounded.operands[ops::kQuery] = patches(shape.queries);
  rounded.operands[ops::kKey] = patches(shape.keys);
  rounded.operands[ops::kValue] = patches(shape.values);
  return rounded;
}

// Points the arrays into `scratch`, unless that is null, and gives the bytes that they take.
size_t PlaceHeads(RoundAttention& kernel, void* scratch) {
  size_t bytes = 0;
  const auto place = [&]<typename T>(T*& array, size_t per_head) {
    if (scratch != nullptr) array = reinterpret_cast<T*>(static_cast<std::byte*>(scratch) + bytes);
    bytes += AlignUp(kernel.node.all_heads() * per_head * sizeof(T), kChunk);
  };
  RoundedHeads& rounded = kernel.rounded;
  for (RoundedHeads::Patches& operand : rounded.operands)
    place(operand.patches, operand.per_head());
  place(rounded.query_scales, size_t{kSpan} * rounded.operands[ops::kQuery].down);
  place(rounded.head_scales, 2);
  place(kernel.peaks, size_t{2} * kernel.parts);
  return bytes;
}

// The offsets of the mask or the bias. A node that has the same as the attention before it
// finds them ready.
class OffsetSource {
 public:
  OffsetSource(const NodeView& node, const AttentionNode& own, ops::AttentionInput role)
      : node_(own), role_(role) {
    const TensorView tensor = node.input(role);
    const int32_t keys = own.shape.keys.count;
    const ops::Attention::Steps& steps = role == ops::kMask ? own.shape.mask : own.shape.bias;
    rows_ = tensor.present() ? tensor.elements() / keys : 1;
    layout_ = {
        nullptr, {steps.batch / keys, steps.head / keys, steps.row / keys}, kSpan * SpansOf(keys)};
    // State may change between two nodes that read it.
    const TensorId reader = tensor.kind == TensorKind::kState ? node.output(0).id : kNoTensor;
    const Multiplier gain = own.multipliers[ops::kBiasMultiplier];
    key_ = role == ops::kMask ? Cache::Key("mask", tensor.id, reader, keys, own.empty_rows)
                              : Cache::Key("bias", tensor.id, reader, gain.fraction, gain.shift);
  }

  // A mask's summaries follow its offsets.
  ScoreOffsets Find(Assembler& to) const {
    const size_t bytes = rows_ * (sizeof(int32_t) * layout_.pitch + sizeof(MaskSummary));
    const auto fill = [&](void* memory) {
      to.Add(FindOffsets{node_, role_, rows_, At(memory), SummariesOf(At(memory))});
    };
    return At(to.Derive(role_ == ops::kMask ? "mask" : "bias", key_, bytes, fill));
  }

  MaskSummary* SummariesOf(const ScoreOffsets& found) const {
    if (role_ != ops::kMask || found.offsets == nullptr) return nullptr;
    return reinterpret_cast<MaskSummary*>(found.offsets + int64_t{rows_} * found.pitch);
  }

  // With one row for all queries.
  ScoreOffsets Merge(const ScoreOffsets& found, Assembler& to) const {
    if (found.rows.row == 0) return found;
    const int32_t queries = node_.shape.queries.count;
    const int32_t masks = rows_ / queries;
    const auto fill = [&](void* memory) {
      to.Add(MergeMasks{masks, queries, found.pitch / kSpan, found.offsets,
                        static_cast<int32_t*>(memory)});
    };
    void* merged = to.Derive("merged mask", key_, sizeof(int32_t) * masks * found.pitch, fill);
    return {static_cast<int32_t*>(merged),
            {found.rows.batch / queries, found.rows.head / queries, 0},
            found.pitch};
  }

 private:
  ScoreOffsets At(void* memory) const {
    return {static_cast<int32_t*>(memory), layout_.rows, layout_.pitch};
  }

  const AttentionNode& node_;
  ops::AttentionInput role_;
  int32_t rows_;
  ScoreOffsets layout_;
  std::string key_;
};

RoundedHeads AddRounding(const NodeView& node, const AttentionNode& own, Assembler& to) {
  // With more for each warp, a head is shared among blocks, at the cost of another launch.
  constexpr int32_t kMostWarpPatches = 4;
  const OffsetSource mask(node, own, ops::kMask);
  RoundedHeads rounded = PatchesOf(own.shape);
  rounded.mask = mask.Find(to);
  rounded.summaries = mask.SummariesOf(rounded.mask);
  const auto blocks_for = [](int32_t warps) {
    return static_cast<int32_t>(DivideUp(warps, RoundAttention::kWarps));
  };
  const int32_t blocks = blocks_for(
      std::max(rounded.operands[ops::kKey].per_head(), rounded.operands[ops::kValue].per_head()));
  const int32_t parts = blocks <= kMostWarpPatches ? 1 : blocks;
  RoundAttention kernel{.node = own,
                        .rounded = rounded,
                        .seen = mask.Merge(rounded.mask, to),
                        .bits = ops::attention::ProductBits(own.shape.keys.length),
                        .parts = parts,
                        .warp_patches = blocks / parts,
                        .peaks = nullptr,
                        .finds_only_peaks = true,
                        .head_blocks = 2 * parts};
  PlaceHeads(kernel, to.Scratch(PlaceHeads(kernel, nullptr)));
  if (parts > 1) to.Add(kernel);
  kernel.finds_only_peaks = false;
  kernel.head_blocks = 2 * parts + blocks_for(rounded.operands[ops::kQuery].down);
  to.Add(kernel);
  return kernel.rounded;
}

// A team grows until its warps can keep all scores, or further while the GPU has room. If no team
// can keep them, the warps of a block do better to share their loads of keys and values.
int ChooseTeam(const IntegerAttention& kernel, const DeviceTraits& traits) {
  constexpr int kLargest = std::countr_zero(unsigned{IntegerAttention::kWarps});
  if (traits.tile) return *traits.tile % (kLargest + 1);
  const int32_t spans = kernel.rounded.operands[ops::kKey].down;
  const bool can_keep = spans <= IntegerAttention::kKeptSpans << kLargest;
  const int busy_warps = kernel.kResident * kernel.kWarps * traits.multiprocessors;
  auto teams = kernel.teams;
  for (; teams.shift < kLargest; ++teams.shift) {
    const bool has_room = teams.all_warps() < busy_warps;
    if (!has_room && !can_keep) break;
    if (spans <= (has_room ? 1 : IntegerAttention::kKeptSpans) * teams.warps()) break;
  }
  return teams.shift;
}

}  // namespace

// The kernels count blocks and patches in 32 bits, with some to spare.
bool SupportsAttention(const NodeView& node) {
  constexpr int64_t kLimit = 1 << 28;
  const ops::Attention shape = ops::ReadAttention(node);
  const int64_t heads = int64_t{shape.batch} * shape.heads;
  const int64_t rows = std::max(shape.queries.count, shape.keys.count);
  return heads * rows <= kLimit / SpansOf(std::max(shape.keys.length, shape.values.length));
}

void TranslateAttention(const NodeView& node, Assembler& to) {
  const AttentionNode own = ReadNode(node, to);
  if (own.output.type == DataType::kFloat32 && !node.get(ops::kInIntegers))
    return to.Add(FloatAttention{own, own.shape.queries.count});
  IntegerAttention kernel = {};
  kernel.node = own;
  if (node.input(ops::kScoreBias).present())
    kernel.bias = OffsetSource(node, own, ops::kScoreBias).Find(to);
  kernel.rounded = AddRounding(node, own, to);
  kernel.tiles = static_cast<int32_t>(DivideUp(own.shape.queries.count, kernel.kQueries));
  kernel.bands = static_cast<int32_t>(DivideUp(kernel.groups(), kernel.kMostGroups));
  kernel.teams = {own.all_heads() * kernel.bands.value() * kernel.tiles.value(), 0};
  kernel.teams.shift = ChooseTeam(kernel, to.traits());
  to.Add(kernel);
}

}  // namespace octavo::cuda
