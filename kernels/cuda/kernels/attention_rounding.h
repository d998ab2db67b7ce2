// The first step of attention in integers: rounding the operands into RoundedHeads.

#pragma once

#include "kernels/cuda/kernels/attention_mask.h"

namespace octavo::cuda {

// The Chunk for eight numbers from -32896 to 32639. Adding 128 carries into the high byte just when
// the low one is negative, and flips the low one's sign bit.
OCTAVO_DEVICE Chunk ToBytePlanes(const int32_t (&numbers)[8]) {
  Chunk planes;
  OCTAVO_UNROLL
  for (int i = 0; i < 2; ++i) {
    const uint32_t front = PickBytes(numbers[4 * i] + 128, numbers[4 * i + 1] + 128, 0x5140);
    const uint32_t back = PickBytes(numbers[4 * i + 2] + 128, numbers[4 * i + 3] + 128, 0x5140);
    planes.words[i] = PickBytes(front, back, 0x7632);
    planes.words[2 + i] = PickBytes(front, back, 0x5410) ^ 0x80808080;
  }
  return planes;
}

// Rounds the queries, keys or values of one head. Its numbers are the bits of floats, or codes less
// their zero point.
class HeadRounder {
 public:
  OCTAVO_DEVICE HeadRounder(const RoundAttention& kernel, int32_t head, ops::AttentionInput role)
      : kernel_(kernel),
        node_(kernel.node),
        rounded_(kernel.rounded),
        rows_(role == ops::kQuery ? node_.shape.queries
                                  : (role == ops::kKey ? node_.shape.keys : node_.shape.values)),
        head_(head),
        place_(node_.heads.Divide(head)),
        role_(role) {}

  // Four lanes share a query.
  OCTAVO_DEVICE void RoundQuery(int32_t row) const {
    const int32_t steps = rounded_.steps.value();
    const int32_t first = row / 8 * steps * kWarp + lanes::Own();
    int32_t peak = 0;
    OCTAVO_ROLLED
    for (int32_t step = 0; step < steps; ++step) peak = std::max(peak, Peak(first + step * kWarp));
    peak = lanes::Max(peak, 4);
    const RoundedHeads::Scale scale = Round(rounded_.queries + head_ * rounded_.query_chunks(),
                                            peak, first, first + steps * kWarp, kWarp);
    if (lanes::Own() % 4 == 0)
      rounded_.query_scales[int64_t{head_} * rounded_.padded_queries() + row] = scale;
  }

  OCTAVO_DEVICE void RoundKeysOrValues() {
    const int64_t own = int64_t{2} * head_ + (role_ == ops::kValue ? 1 : 0);
    offsets_ = rounded_.offsets + own * rounded_.padded_keys();
    const int32_t end = MaxOverBlock(MergeMasks(rounded_.mask_peaks + own * rounded_.mask_rows), 0);
    const auto spans = static_cast<int32_t>(DivideUp(end, RoundedHeads::kKeys));
    const int32_t chunks =
        4 * kWarp * spans * (role_ == ops::kKey ? rounded_.steps : rounded_.groups).value();
    int32_t peak = 0;
    OCTAVO_ROLLED
    for (int32_t chunk = ThreadIndex(); chunk < chunks; chunk += kBlockThreads)
      peak = std::max(peak, Peak(chunk));
    Chunk* planes = role_ == ops::kKey ? rounded_.keys + head_ * rounded_.key_chunks()
                                       : rounded_.values + head_ * rounded_.value_chunks();
    const RoundedHeads::Scale scale =
        Round(planes, MaxOverBlock(peak, 1), ThreadIndex(), chunks, kBlockThreads);
    if (ThreadIndex() == 0) rounded_.summaries[own] = {scale, spans};
  }

 private:
  static constexpr int kWarps = kBlockThreads / kWarp;

  // It is also a barrier. Each call needs a `slot` of its own.
  static OCTAVO_DEVICE int32_t MaxOverBlock(int32_t value, int slot) {
    int32_t* warps = Shared<int32_t>() + slot * kWarps;
    value = lanes::Max(value);
    if (lanes::Own() == 0) warps[ThreadIndex() / kWarp] = value;
    SyncBlock();
    OCTAVO_UNROLL
    for (int warp = 0; warp < kWarps; ++warp) value = std::max(value, warps[warp]);
    return value;
  }

  // Writes the peaks and the offsets, and gives the end of the thread's keys that a query sees.
  OCTAVO_DEVICE int32_t MergeMasks(float* peaks) const {
    for (int32_t row = ThreadIndex() / kWarp; row < rounded_.mask_rows; row += kWarps) {
      const float peak = QueryMask(node_, place_, row).FindPeak();
      if (lanes::Own() == 0) peaks[row] = peak;
    }
    SyncBlock();
    int32_t end = 0;
    OCTAVO_ROLLED
    for (int32_t key = ThreadIndex(); key < rounded_.padded_keys(); key += kBlockThreads) {
      int32_t offset = ops::attention::kHidden;
      // Under a causal mask the last query sees all that any does, so it goes first.
      int32_t row = key < rows_.count ? rounded_.mask_rows : 0;
      while (offset == ops::attention::kHidden && row-- > 0)
        offset = QueryMask(node_, place_, row, peaks[row]).Offset(key);
      offsets_[key] = offset;
      if (offset != ops::attention::kHidden) end = key + 1;
    }
    return end;
  }

  OCTAVO_DEVICE bool is_float() const { return node_.output.type == DataType::kFloat32; }

  // The numbers of a Chunk. They are loaded whatever the mask says, so that no load waits for
  // another.
  OCTAVO_DEVICE void Read(int32_t chunk, int32_t (&numbers)[8]) const {
    const int group = chunk % kWarp / 4;
    const int quarter = chunk % 4;
    const bool across = role_ == ops::kValue;
    const int32_t tile = chunk / kWarp;
    const auto [outer, inner] =
        across ? rounded_.groups.Divide(tile / 4) : rounded_.steps.Divide(tile);
    const int32_t row = across ? RoundedHeads::kKeys * outer + 2 * quarter : 8 * outer + group;
    const int32_t column = kWarp * inner + (across ? tile % 4 * 8 + group : 8 * quarter);
    const auto row_of = [&](int i) { return across ? row + i / 2 * 8 + i % 2 : row; };
    const auto column_of = [&](int i) { return across ? column : column + i; };
    const auto start = static_cast<int32_t>(rows_.Start(place_.quotient, place_.remainder));
    const void* data = node_.inputs[role_].data;
    const auto gather = [&](const auto* elements, int32_t zero_point) {
      OCTAVO_UNROLL
      for (int i = 0; i < 8; ++i) {
        const bool inside = row_of(i) < rows_.count && column_of(i) < rows_.length;
        numbers[i] =
            inside ? elements[start + row_of(i) * rows_.pitch + column_of(i)] - zero_point : 0;
      }
    };
    if (is_float() && !across && rows_.length % 8 == 0 && row < rows_.count &&
        column < rows_.length) {
      const auto* wide = reinterpret_cast<const Chunk*>(static_cast<const float*>(data) + start +
                                                        row * rows_.pitch + column);
      const Chunk halves[2] = {wide[0], wide[1]};
      OCTAVO_UNROLL
      for (int i = 0; i < 8; ++i) numbers[i] = static_cast<int32_t>(halves[i / 4].words[i % 4]);
    } else if (is_float()) {
      gather(static_cast<const int32_t*>(data), 0);
    } else if (node_.output.type == DataType::kInt16) {
      gather(static_cast<const int16_t*>(data), 0);
    } else if (node_.output.type == DataType::kInt8) {
      gather(static_cast<const int8_t*>(data), node_.zero_points[role_]);
    } else {
      gather(static_cast<const uint8_t*>(data), node_.zero_points[role_]);
    }
    if (role_ == ops::kQuery) return;
    OCTAVO_UNROLL
    for (int i = 0; i < 8; ++i)
      numbers[i] = offsets_[row_of(i)] == ops::attention::kHidden ? 0 : numbers[i];
  }

  OCTAVO_DEVICE int32_t Peak(int32_t chunk) const {
    int32_t numbers[8];
    Read(chunk, numbers);
    int32_t peak = 0;
    OCTAVO_UNROLL
    for (const int32_t number : numbers)
      peak = std::max(peak, is_float() ? number & INT32_MAX : std::abs(number));
    return peak;
  }

  template <typename T>
  OCTAVO_DEVICE auto RounderFor(int32_t peak) const {
    return ops::attention::RounderFor<T>(role_, peak, kernel_.bits, node_.scale,
                                         node_.multipliers[ops::kScoreMultiplier]);
  }

  // Operands that are not finite become zeros, which keeps all later sums in range.
  OCTAVO_DEVICE RoundedHeads::Scale Round(Chunk* planes, int32_t peak, int32_t first, int32_t end,
                                          int32_t stride) const {
    const auto floats = RounderFor<float>(peak);
    const auto codes = RounderFor<int32_t>(is_float() ? 0 : peak);
    OCTAVO_ROLLED
    for (int32_t chunk = first; chunk < end; chunk += stride) {
      int32_t numbers[8];
      Read(chunk, numbers);
      OCTAVO_UNROLL
      for (int32_t& number : numbers) {
        number =
            !is_float() ? codes(number) : (floats.is_finite ? floats(BitCast<float>(number)) : 0);
      }
      planes[chunk] = ToBytePlanes(numbers);
    }
    if (is_float()) return {floats.exponent, floats.is_finite};
    return {codes.exponent, true};
  }

  const RoundAttention& kernel_;
  const AttentionNode& node_;
  const RoundedHeads& rounded_;
  const ops::Attention::Rows& rows_;
  int32_t head_;
  Divisor::Parts place_;  // The sample, and the head within it.
  ops::AttentionInput role_;
  int32_t* offsets_ = nullptr;
};

OCTAVO_DEVICE void Run(const RoundAttention& kernel) {
  const auto [head, part] = kernel.head_blocks.Divide(BlockIndex());
  if (part < 2)
    return HeadRounder(kernel, head, part == 0 ? ops::kKey : ops::kValue).RoundKeysOrValues();
  const int32_t row = (part - 2) * RoundAttention::kQueries + ThreadIndex() / 4;
  if (row < kernel.rounded.padded_queries()) HeadRounder(kernel, head, ops::kQuery).RoundQuery(row);
}

}  // namespace octavo::cuda
