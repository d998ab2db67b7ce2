// A few rows of data by weights as they are stored: dot products along the depth, four channels at
// a time. See tuned/in_place.h.

#pragma once

#include "kernels/cpu/simd/lanes.h"

namespace octavo::simd {

// What is xor-ed into each word of data.
template <typename V>
inline constexpr int32_t kDataFlip = V::kUnsignedData ? 0x80808080 : 0;

// The 16 bytes that a nibble stands for, under each factor.
inline constexpr auto kNibbleTables = [] {
  std::array<std::array<int8_t, 16>, kBlockFactors.max - kBlockFactors.min + 1> tables{};
  for (int factor = kBlockFactors.min; factor <= kBlockFactors.max; ++factor) {
    for (int nibble = 0; nibble < 16; ++nibble)
      tables[factor - kBlockFactors.min][nibble] = static_cast<int8_t>(((nibble ^ 8) - 8) * factor);
  }
  return tables;
}();
constexpr const int8_t* NibbleTable(ptrdiff_t factor) {
  return kNibbleTables[factor - kBlockFactors.min].data();
}

template <typename V, bool kNibbles, bool kFactors>
class InPlaceDots {
 public:
  // Lays out the task's rows from `first_row` on, as the weights will meet them.
  [[gnu::noinline]] static void Stage(const InPlaceTask& task, int32_t first_row) {
    const int32_t depth = task.weights.depth;
    std::byte* to = task.scratch + task.parts.dot_data;
    for (int32_t row = first_row; row < task.rows; ++row) {
      const int8_t* data = task.data + size_t{1} * row * depth;
      for (int32_t at = 0; at < depth; at += kStepValues, to += kStagedBytes)
        StageStep(data + at, depth - at, to);
    }
    if constexpr (kFactors) StagePatterns(task);
  }

  [[gnu::noinline]] static void Run(const InPlaceTask& task, int32_t first_row, Range channels) {
    const StoredWeights weights = task.weights;
    // A row's last step reads into as many as three more rows.
    const int32_t safe = std::max(weights.channels - 3, 0) / kChannels * kChannels;
    if (channels.first < safe) {
      RunGroups(task, first_row, {channels.first, std::min(channels.end, safe)},
                weights.Codes(channels.first), weights.Factors(channels.first));
    }
    if (channels.end <= safe) return;
    const Range last{std::max(channels.first, safe), channels.end};
    std::byte* codes = task.scratch + task.parts.panel;
    auto* factors = reinterpret_cast<int8_t*>(task.scratch + task.parts.factors);
    std::copy(weights.Codes(last.first), weights.Codes(last.end), codes);
    std::copy(weights.Factors(last.first), weights.Factors(last.end), factors);
    RunGroups(task, first_row, last, codes, factors);
  }

 private:
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using I16 = typename V::I16;
  using U16 = typename V::U16;
  using Four = Vector<uint32_t, 16>;

  static constexpr int kChannels = 4;
  // vpmaddubsw would saturate on 8-bit weights, so they are widened.
  static constexpr bool kPairs = V::kHasSaturatingBytes && !kNibbles;
  static constexpr int kStepBytes = kPairs ? V::kBytes / 2 : V::kBytes;
  static constexpr int kStepValues = kNibbles ? 2 * kStepBytes : kStepBytes;
  static constexpr int kStagedBytes = kNibbles ? 2 * V::kBytes : V::kBytes;
  static constexpr int kFactorBits = V::kHasSaturatingBytes ? 16 : 32;
  // On a Zen 5, 4 KiB is up to a quarter slower, and 16 KiB no faster.
  static constexpr size_t kPrefetchBytes = 10 << 10;

  static OCTAVO_INLINE I32 LoadData(const int8_t* data, int32_t count) {
    return (LoadUpTo<V>(data, count / 4) ^ kDataFlip<V>)&(LaneIndices<V>() < count / 4);
  }

  // Past the row's end there are zeros. Nibbles meet the even values, and then the odd ones.
  static OCTAVO_INLINE void StageStep(const int8_t* data, int32_t count, std::byte* to) {
    if constexpr (kNibbles) {
      const auto first = (I16)LoadData(data, count);
      const auto second =
          count > V::kBytes ? (I16)LoadData(data + V::kBytes, count - V::kBytes) : I16{};
      const auto store_high_bytes = [](I16 a, I16 b, std::byte* at) {
        Store<V>(at, V::OrderHalves(V::PackHalves((I32)(a >> 8), (I32)(b >> 8))));
      };
      store_high_bytes((I16)((U16)first << 8), (I16)((U16)second << 8), to);
      store_high_bytes(first, second, to + V::kBytes);
    } else if constexpr (kPairs) {
      Store<V>(to, (I32)(V::WidenSigned(reinterpret_cast<const std::byte*>(data)) + 128));
    } else {
      Store<V>(to, LoadData(data, count));
    }
  }

  // A step loads a word of factors, from that of its first value. Its pattern shuffles each into
  // the top bytes of the lanes that it is for. No 16 bytes straddle two blocks.
  static OCTAVO_INLINE void StagePatterns(const InPlaceTask& task) {
    constexpr int kPieces = V::kBytes / 16;
    const BlockOfUnit block_of(task.weights);
    std::byte* to = task.scratch + task.parts.steps;
    for (int32_t at = 0; at < task.weights.depth; at += kStepValues) {
      for (int piece = 0; piece < kPieces; ++piece, to += 16) {
        const auto index = static_cast<uint32_t>(
            block_of((at + piece * kStepValues / kPieces) / kUnit) - block_of(at / kUnit));
        const Four pattern = Four{} + index * 0x01010101;
        std::memcpy(to, &pattern, 16);
      }
    }
  }

  static OCTAVO_INLINE I32 FactorsOf(const int8_t* factors, I32 pattern) {
    const I32 bytes = V::ShuffleBytes(I32{} + Load<V, int32_t>(factors), pattern);
    return kFactorBits == 16 ? (I32)((I16)bytes >> 8) : bytes >> 24;
  }

  static OCTAVO_INLINE I32 Step(I32 sums, const std::byte* codes, I32 even, I32 odd, I32 table,
                                I32 factors) {
    if constexpr (kPairs) {
      const I16 weights = V::WidenSigned(codes);
      return V::DotPairs(sums, even, (I32)(kFactors ? weights * (I16)factors : weights));
    } else {
      I32 low = V::Opaque(Load<V>(codes));
      I32 high = {};
      if constexpr (kNibbles) {
        high = V::ShuffleBytes(table, (I32)((U16)low >> 4) & 0x0F0F0F0F);
        low = V::ShuffleBytes(table, low & 0x0F0F0F0F);
      }
      if constexpr (V::kHasSaturatingBytes) {
        const I16 products = V::DotSaturating(V::MultiplyBytes(even, low), odd, high);
        return V::DotPairs(sums, (I32)products, factors);
      } else {
        I32 products = V::DotBytes(kFactors ? I32{} : sums, even, low);
        if constexpr (kNibbles) products = V::DotBytes(products, odd, high);
        return kFactors ? Add<V>(sums, (I32)((U32)products * (U32)factors)) : products;
      }
    }
  }

  // The sum of the lanes of each.
  static OCTAVO_INLINE Four Totals(const I32 (&sums)[kChannels]) {
    const auto fold = []<int kDistance>(I32 a, I32 b) {
      Butterfly<V, kDistance>(a, b);
      return Add<V>(a, b);
    };
    const I32 all = fold.template operator()<2>(fold.template operator()<1>(sums[0], sums[1]),
                                                fold.template operator()<1>(sums[2], sums[3]));
    U32 folded = (U32)all;
    constexpr auto kLanes = std::make_index_sequence<V::kLanes>();
    if constexpr (V::kLanes > 8) folded += Exchange<V, 8>(folded, kLanes);
    if constexpr (V::kLanes > 4) folded += Exchange<V, 4>(folded, kLanes);
    return __builtin_shufflevector(folded, folded, 0, 1, 2, 3);
  }

  [[gnu::noinline]] static void RunGroups(const InPlaceTask& task, int32_t first_row,
                                          Range channels, const std::byte* codes,
                                          const int8_t* factors) {
    const size_t pitch = task.weights.row_bytes();
    const size_t blocks = task.weights.blocks;
    const size_t width = task.weights.channels;
    const int32_t rows = task.rows;
    const BlockOfUnit block_of(task.weights);
    const std::byte* patterns = task.scratch + task.parts.steps;
    const I32 table = V::LoadTables(NibbleTable(1), NibbleTable(1));
    const auto lead = static_cast<int32_t>(kPrefetchBytes / (kChannels * pitch) + 1) * kChannels;
    for (int32_t channel = channels.first; channel < channels.end; channel += kChannels) {
      const std::byte* data = task.scratch + task.parts.dot_data;
      const void* ahead = task.CodesAhead(channel + lead);
      for (size_t at = 0; kFactors && at < kChannels * blocks; at += 64)
        __builtin_prefetch(Beyond(task.FactorsAhead(channel + lead), at));
      for (int32_t row = first_row; row < rows; ++row) {
        I32 sums[kChannels] = {};
        for (size_t at = 0; at < pitch; at += kStepBytes, data += kStagedBytes) {
          OCTAVO_UNROLL
          for (int line = 0; line < kChannels * kStepBytes; line += 64)
            __builtin_prefetch(Beyond(ahead, kChannels * at + line));
          const I32 even = V::Opaque(Load<V>(data));
          const I32 odd = kNibbles ? V::Opaque(Load<V>(data + V::kBytes)) : I32{};
          const int8_t* own = factors + (kFactors ? block_of(at * (kNibbles ? 2 : 1) / kUnit) : 0);
          const I32 pattern = kFactors ? Load<V>(patterns + at * (kPairs ? 2 : 1)) : I32{};
          OCTAVO_UNROLL
          for (int c = 0; c < kChannels; ++c) {
            sums[c] = Step(sums[c], codes + c * pitch + at, even, odd, table,
                           kFactors ? FactorsOf(own + c * blocks, pattern) : (I32)(I16{} + 1));
          }
        }
        const Four totals = Totals(sums);
        int32_t* to = task.sums + row * width + channel;
        if (channels.end - channel >= kChannels) {
          std::memcpy(to, &totals, sizeof(totals));
        } else {
          for (int c = 0; c < channels.end - channel; ++c) to[c] = static_cast<int32_t>(totals[c]);
        }
      }
      codes += kChannels * pitch;
      factors += kChannels * blocks;
    }
  }
};

}  // namespace octavo::simd
