// Many rows of data by weights as they are stored. See tuned/in_place.h.
//
// The roles are the reverse of gemm.h's: a lane is a row of the data, and each word of a channel's
// weights is broadcast to all. A group of rows is staged as one to four vectors for each word:
//
//   | word 0 of rows 0..15 | word 0 of rows 16..31 | word 1 of rows 0..15 | ...
//
// What a tile multiplies, by the weights and the target:
//
//                     with a product of bytes         with a saturating one
//   int4              bytes: code times factor        blocks: codes, as bytes
//   int8              bytes, where they lie           pairs
//   int8, two-level   blocks: codes, where they lie   pairs: code times factor
//
// Pairs take half the multiplications, by Winograd's inner product. With a and b half a unit apart,
//
//   x[a] w[a] + x[b] w[b] = (x[a] + w[b]) (x[b] + w[a]) - x[a] x[b] - w[a] w[b]
//
// and the last two terms are summed once for each row and each channel. The instructions are as
// many, but more ports can add than multiply. It is exact, as no factor leaves 16 bits.

#pragma once

#include "kernels/cpu/simd/in_place_dots.h"

namespace octavo::simd {

// Under kBlocks, each unit has sums of its own, which are then multiplied by its factor.
enum class PanelProduct : uint8_t { kBytes, kBlocks, kPairs };

template <typename V, PanelProduct kProduct>
class InPlaceTiles {
 public:
  // Transposes the task's first `rows`.
  [[gnu::noinline]] static void Stage(const InPlaceTask& task, int32_t rows) {
    const size_t depth = task.weights.depth;
    const auto words = static_cast<int32_t>(depth * kValueBytes / 4);
    for (int32_t first = 0; first < rows;) {
      const int vectors = VectorsFor(rows - first);
      std::byte* group = task.scratch + task.parts.tile_data + first * depth * kValueBytes;
      for (int j = 0; j < vectors; ++j, first += V::kLanes) {
        for (int32_t word = 0; word < words; word += V::kLanes) {
          I32 square[V::kLanes];
          OCTAVO_UNROLL
          for (int i = 0; i < V::kLanes; ++i) {
            const int8_t* from =
                task.data + std::min(first + i, rows - 1) * depth + 4 / kValueBytes * word;
            if constexpr (kPairs) {
              square[i] = (I32)(V::WidenSigned(reinterpret_cast<const std::byte*>(from)) + 128);
            } else {
              square[i] = LoadUpTo<V>(from, kWhole ? V::kLanes : words - word) ^ kDataFlip<V>;
            }
          }
          Transpose<V>(square);
          OCTAVO_UNROLL
          for (int i = 0; i < V::kLanes; ++i) {
            if (kWhole || word + i < words)
              Store<V>(group + (size_t{1} * (word + i) * vectors + j) * V::kBytes, square[i]);
          }
        }
        if constexpr (kPairs)
          Store<V>(RowTerms(task) + first, CrossTerms(group + j * V::kBytes, words, vectors));
      }
    }
  }

  // For at most a panel of channels.
  [[gnu::noinline]] static void Run(const InPlaceTask& task, int32_t rows, Range channels) {
    const StoredWeights& weights = task.weights;
    const int32_t count = channels.end - channels.first;
    const int32_t groups = (rows + kMostVectors * V::kLanes - 1) / (kMostVectors * V::kLanes);
    Panel panel{.weights = Expand(task, channels),
                .factors = reinterpret_cast<const int32_t*>(task.scratch + task.parts.factors),
                .units = static_cast<size_t>(weights.depth / kUnit),
                .channels = count,
                .sums = reinterpret_cast<int32_t*>(task.scratch + task.parts.tile_sums),
                .ahead = task.CodesAhead(channels.end),
                .ahead_step = ((weights.nibbles ? kUnit / 2 : kUnit) + groups - 1) / groups,
                .results_pitch = sizeof(int32_t) * weights.channels};
    for (size_t at = 0; at < size_t{kPanel} * weights.blocks; at += 64)
      __builtin_prefetch(Beyond(task.FactorsAhead(channels.end), at));
    for (int32_t first = 0; first < rows;) {
      const int vectors = VectorsFor(rows - first);
      const std::byte* data =
          task.scratch + task.parts.tile_data + size_t{1} * first * weights.depth * kValueBytes;
      panel.results = task.sums + size_t{1} * first * weights.channels + channels.first;
      panel.row_terms = RowTerms(task) + first;
      panel.rows = std::min(rows - first, vectors * V::kLanes);
      if (vectors == 1) Multiply<1>(panel, data);
      if (vectors == 2) Multiply<2>(panel, data);
      if constexpr (kMostVectors == 4) {
        if (vectors == 4) Multiply<4>(panel, data);
      }
      for (int j = 0; j < vectors; ++j, first += V::kLanes) {
        StoreSums(panel.sums + j * V::kLanes, vectors, std::min(rows - first, V::kLanes), count,
                  task.sums + size_t{1} * first * weights.channels + channels.first,
                  weights.channels);
      }
    }
  }

 private:
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using I16 = typename V::I16;
  using U16 = typename V::U16;

  static constexpr bool kPairs = kProduct == PanelProduct::kPairs;
  static constexpr bool kBlocks = kProduct == PanelProduct::kBlocks;
  static constexpr int kValueBytes = kPairs ? 2 : 1;
  static constexpr int kUnitBytes = kUnit * kValueBytes;
  static constexpr int kWords = kUnitBytes / 4;
  static constexpr bool kWhole = kUnitBytes % V::kBytes == 0;  // Rows are whole vectors.
  static constexpr int kMostVectors = V::kMaxVectors;
  static_assert(kMostVectors * V::kLanes <= kWidestTile);

  using Sums = std::conditional_t<kBlocks && V::kHasSaturatingBytes, I16, I32>;

  struct Panel {
    const std::byte* weights;
    const int32_t* factors;  // kBlocks: [channel, unit], as words. kPairs: each channel's terms.
    size_t units;
    int32_t channels;
    int32_t* sums;  // [channel, the group's rows]
    // The next panel is fetched meanwhile, so many bytes for each unit of each channel.
    const void* ahead;
    int32_t ahead_step;
    // So are the lines that the group's results will go to, a row for each unit. They are too
    // scattered for the processor to foresee, and may be in another core's cache.
    const int32_t* results = nullptr;
    size_t results_pitch;
    int32_t rows = 0;
    const int32_t* row_terms = nullptr;
  };

  static int VectorsFor(int32_t rows) {
    const auto vectors = static_cast<unsigned>((rows + V::kLanes - 1) / V::kLanes);
    return std::min(static_cast<int>(std::bit_floor(vectors)), kMostVectors);
  }

  static int32_t* RowTerms(const InPlaceTask& task) {
    return reinterpret_cast<int32_t*>(task.scratch + task.parts.row_terms);
  }

  // The sum of x[a] x[b], for one staged vector of rows.
  static OCTAVO_INLINE I32 CrossTerms(const std::byte* data, int32_t words, size_t vectors) {
    const size_t step = vectors * V::kBytes;
    I32 terms = {};
    for (int32_t unit = 0; unit < words; unit += kWords) {
      for (int32_t a = unit; a < unit + kWords / 2; ++a)
        terms =
            V::DotPairs(terms, Load<V>(data + a * step), Load<V>(data + (a + kWords / 2) * step));
    }
    return terms;
  }

  // Widens one channel, and gives its sum of w[a] w[b].
  static OCTAVO_INLINE uint32_t Widen(const StoredWeights& weights, const BlockOfUnit& block_of,
                                      int32_t channel, std::byte* to) {
    constexpr int kVectors = kUnitBytes / V::kBytes;
    const std::byte* codes = weights.Codes(channel);
    const int8_t* factors = weights.Factors(channel);
    I32 terms = {};
    for (int32_t unit = 0; unit < weights.depth / kUnit; ++unit) {
      I32 values[kVectors];
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j, codes += V::kBytes / 2, to += V::kBytes) {
        I16 wide = V::WidenSigned(codes);
        if (factors != nullptr) wide *= int16_t{factors[block_of(unit)]};
        Store<V>(to, values[j] = (I32)wide);
      }
      if constexpr (kVectors == 2) {
        terms = V::DotPairs(terms, values[0], values[1]);
      } else {
        terms = V::DotPairs(terms, values[0],
                            Exchange<V, kWords / 2>(values[0], std::make_index_sequence<kWords>()));
      }
    }
    return SumOfLanes<V>((U32)(terms & (LaneIndices<V>() < kWords / 2)));
  }

  static OCTAVO_INLINE const std::byte* Expand(const InPlaceTask& task, Range channels) {
    static constexpr int8_t kOne = 1;
    const StoredWeights weights = task.weights;
    const BlockOfUnit block_of(weights);
    const std::byte* codes = weights.Codes(channels.first);
    const int8_t* factors = weights.factors != nullptr ? weights.Factors(channels.first) : &kOne;
    const size_t units = size_t{1} * (channels.end - channels.first) * weights.depth / kUnit;
    std::byte* panel = task.scratch + task.parts.panel;
    auto* words = reinterpret_cast<uint32_t*>(task.scratch + task.parts.factors);
    if constexpr (kBlocks) {
      for (size_t unit = 0; unit < units; ++unit) {
        const int8_t factor = factors[block_of(unit)];
        words[unit] = V::kHasSaturatingBytes ? static_cast<uint16_t>(factor) * 0x10001U : factor;
      }
    }
    if constexpr (kPairs) {
      for (int32_t c = 0; c < channels.end - channels.first; ++c)
        words[c] =
            Widen(weights, block_of, channels.first + c, panel + size_t{2} * c * weights.depth);
    } else if (weights.nibbles) {
      using Half = Vector<uint8_t, V::kBytes / 2>;
      const auto table_at = [&](size_t at) {
        return NibbleTable(kBlocks ? 1 : factors[block_of(at / kUnit)]);
      };
      const auto expand = [&](size_t at, Half stored, size_t last) {
        const auto wide = (U16)V::WidenBytes(stored);
        Store<V>(panel + at, V::ShuffleBytes(V::LoadTables(table_at(at), table_at(last)),
                                             (I32)(wide | wide << 4) & 0x0F0F0F0F));
      };
      size_t at = 0;
      for (; at + V::kBytes <= units * kUnit; at += V::kBytes)
        expand(at, Load<V, Half>(codes + at / 2), at + V::kBytes - 1);
      if constexpr (!kWhole) {
        Half rest = {};
        if (at == units * kUnit) return panel;
        std::memcpy(&rest, codes + at / 2, kUnit / 2);
        expand(at, rest, at);
      }
    } else {
      if (channels.end - channels.first == kPanel) return codes;
      std::memcpy(panel, codes, units * kUnit);  // The last tile may read past the last channel.
    }
    return panel;
  }

  // On 4-bit codes the saturating product is at most 2 * 255 * 8, so an int16 holds a unit's eight.
  static OCTAVO_INLINE Sums Dot(Sums sums, I32 data, I32 weights, bool starts) {
    if constexpr (V::kHasSaturatingBytes) {
      return starts ? V::MultiplyBytes(data, weights) : V::DotSaturating(sums, data, weights);
    } else {
      return V::DotBytes(starts ? I32{} : sums, data, weights);
    }
  }

  static OCTAVO_INLINE I32 AddBlock(I32 total, Sums sums, I32 factor) {
    if constexpr (V::kHasSaturatingBytes) {
      return V::DotPairs(total, (I32)sums, factor);
    } else {
      return Add<V>(total, (I32)((U32)sums * (U32)factor));
    }
  }

  // The sums of some channels by a group of rows, in registers.
  template <int kVectors>
  struct Tile {
    static constexpr int kChannels = kPairs && kVectors > 1 ? 4 : V::TileRows(kVectors);
    static_assert(kPanel % kChannels == 0);

    OCTAVO_INLINE void StartFromTerms(const int32_t* of_rows, const int32_t* of_channels) {
      OCTAVO_UNROLL
      for (int i = 0; i < kChannels * kVectors; ++i) {
        sums[i] = (I32)(-Load<V, U32>(of_rows + i % kVectors * V::kLanes) -
                        static_cast<uint32_t>(of_channels[i / kVectors]));
      }
    }

    OCTAVO_INLINE void LoadRows(int word, I32 (&rows)[kVectors]) const {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j)
        rows[j] = V::Opaque(Load<V>(data + (word * kVectors + j) * V::kBytes));
    }
    OCTAVO_INLINE I32 Weights(int channel, int word) const {
      return V::Opaque(I32{} + Load<V, int32_t>(weights + channel * pitch + 4 * word));
    }
    OCTAVO_INLINE void Advance(int words) {
      data += words * kVectors * V::kBytes;
      weights += 4 * words;
    }

    OCTAVO_INLINE void MultiplyWord(bool starts) {
      I32 rows[kVectors];
      LoadRows(0, rows);
      OCTAVO_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const I32 word = Weights(c, 0);
        OCTAVO_UNROLL
        for (int j = 0; j < kVectors; ++j)
          sums[c * kVectors + j] = Dot(sums[c * kVectors + j], rows[j], word, starts);
      }
      Advance(1);
    }

    OCTAVO_INLINE void MultiplyCrossedWords() {
      I32 rows[2][kVectors];
      LoadRows(0, rows[0]);
      LoadRows(kWords / 2, rows[1]);
      OCTAVO_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const I32 first = Weights(c, 0);
        const I32 second = Weights(c, kWords / 2);
        OCTAVO_UNROLL
        for (int j = 0; j < kVectors; ++j) {
          sums[c * kVectors + j] =
              V::DotSums(sums[c * kVectors + j], rows[0][j], second, rows[1][j], first);
        }
      }
      Advance(1);
    }

    OCTAVO_INLINE void MultiplyUnit() {
      if constexpr (kPairs) {
        OCTAVO_PRAGMA(GCC unroll 1)
        for (int word = 0; word < kWords / 2; ++word) MultiplyCrossedWords();
        Advance(kWords / 2);
      } else {
        if constexpr (kBlocks) MultiplyWord(/*starts=*/true);
        OCTAVO_PRAGMA(GCC unroll 1)
        for (int word = kBlocks ? 1 : 0; word < kWords; ++word) MultiplyWord(/*starts=*/false);
      }
    }

    // The channels' factors are `step` apart.
    OCTAVO_INLINE void AddTo(int32_t* totals, const int32_t* factors, size_t step) const {
      OCTAVO_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const I32 factor = V::Opaque(I32{} + factors[c * step]);
        OCTAVO_UNROLL
        for (int j = 0; j < kVectors; ++j, totals += V::kLanes)
          Store<V>(totals, AddBlock(Load<V>(totals), sums[c * kVectors + j], factor));
      }
    }

    OCTAVO_INLINE void StoreTo(int32_t* totals) const {
      OCTAVO_UNROLL
      for (int i = 0; i < kChannels * kVectors; ++i) Store<V>(totals + i * V::kLanes, (I32)sums[i]);
    }

    const std::byte* data;
    const std::byte* weights;
    size_t pitch;
    Sums sums[kChannels * kVectors] = {};
  };

  template <int kVectors>
  [[gnu::noinline]] static void Multiply(Panel& panel, const std::byte* group) {
    constexpr int kChannels = Tile<kVectors>::kChannels;
    const size_t units = panel.units;
    const size_t pitch = units * kUnitBytes;
    const size_t ahead_step = size_t{kChannels} * panel.ahead_step;
    const void* ahead = panel.ahead;
    size_t claimed_rows = 0;
    for (int32_t first = 0; first < panel.channels; first += kChannels) {
      const int32_t* factors = panel.factors + first * units;
      int32_t* totals = panel.sums + first * kVectors * V::kLanes;
      Tile<kVectors> tile{group, panel.weights + first * pitch, pitch};
      if constexpr (kPairs) tile.StartFromTerms(panel.row_terms, panel.factors + first);
      if constexpr (kBlocks) tile.StoreTo(totals);
      for (size_t unit = 0; unit < units; ++unit, ahead = Beyond(ahead, ahead_step)) {
        OCTAVO_UNROLL
        for (int line = 0; line < kChannels * kUnit; line += 64)
          __builtin_prefetch(Beyond(ahead, line), 0, 2);
        if (claimed_rows < static_cast<size_t>(panel.rows)) {
          const void* row = Beyond(panel.results, claimed_rows++ * panel.results_pitch);
          OCTAVO_UNROLL
          for (int line = 0; line < 4 * kPanel; line += 64)
            __builtin_prefetch(Beyond(row, line), 1, 2);
        }
        tile.MultiplyUnit();
        if constexpr (kBlocks) tile.AddTo(totals, factors + unit, units);
      }
      if constexpr (!kBlocks) tile.StoreTo(totals);
    }
    panel.ahead = ahead;
  }

  // Transposes one vector of each channel into `rows` of the result.
  static OCTAVO_INLINE void StoreSums(const int32_t* sums, size_t vectors, int32_t rows,
                                      int32_t channels, int32_t* to, size_t pitch) {
    for (int32_t first = 0; first < channels; first += V::kLanes) {
      I32 square[V::kLanes];
      OCTAVO_UNROLL
      for (int i = 0; i < V::kLanes; ++i)
        square[i] = Load<V>(sums + (first + i) * vectors * V::kLanes);
      Transpose<V>(square);
      if (rows == V::kLanes && channels - first >= V::kLanes) {
        OCTAVO_UNROLL
        for (int i = 0; i < V::kLanes; ++i) Store<V>(to + i * pitch + first, square[i]);
        continue;
      }
      I32 part[V::kLanes];  // A copy, so that the whole square stays in registers above.
      OCTAVO_UNROLL
      for (int i = 0; i < V::kLanes; ++i) part[i] = square[i];
      OCTAVO_PRAGMA(GCC unroll 1)
      for (int32_t i = 0; i < rows; ++i) {
        StoreUpTo<V>(reinterpret_cast<std::byte*>(to + i * pitch + first), part[i],
                     4 * (channels - first));
      }
    }
  }
};

}  // namespace octavo::simd
