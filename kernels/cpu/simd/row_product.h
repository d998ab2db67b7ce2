// The microkernel for a RowTask.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

template <typename V, Epilogue kEpilogue, bool kGeneral, bool kNibbles>
class RowBlocks {
 public:
  [[gnu::noinline]] static void Run(const RowTask& task, const std::byte* input,
                                    const std::byte* packed, std::byte* output) {
    Row row{input, input + task.bytes - task.bytes % kUnit, task.bytes % kUnit, {}};
    if (row.rest > 0) std::memcpy(row.tail, row.end, row.rest);
    if constexpr (kNibbles) {
      const I32 bias = (I32)(typename V::U8{} + kNibbleBias);
      ForEachTwoWords(row, task.flip, [&](I32 first, I32 second) {
        row.excess = DotTwo(row.excess, first, bias, second, bias);
      });
    }
    int32_t left = task.channels;
    for (; left >= 4 * V::kLanes; left -= 4 * V::kLanes, output += 4 * V::kLanes * kOutputBytes)
      Block<4>(task, row, packed, output, 4 * V::kLanes);
    for (; left > 0; left -= V::kLanes, output += V::kLanes * kOutputBytes)
      Block<1>(task, row, packed, output, std::min(left, V::kLanes));
  }

 private:
  using I32 = typename V::I32;
  using Output = VectorEpilogue<V, kEpilogue>;
  static constexpr int kConstantBytes = RowConstantCount(kEpilogue, kGeneral) * V::kBytes;
  static constexpr int kOutputBytes = OutputBytes(kEpilogue);
  // What is read of the data at once.
  static constexpr int kUnit = kNibbles ? 8 : (V::kHasBytes ? 4 : 32);

  // Whole units are read in place, and the rest from a copy.
  struct Row {
    const std::byte* first;
    const std::byte* end;
    int32_t rest;
    std::byte tail[kUnit];
    I32 excess = {};  // What the bias of nibbles adds to each sum.
  };

  template <typename Visit>
  static OCTAVO_INLINE void ForEachTwoWords(const Row& row, uint8_t flip, const Visit& visit) {
    const auto flips = (I32)(typename V::U8{} + flip);
    for (const std::byte* input = row.first; input != row.end; input += 8)
      visit((I32{} + Load<V, int32_t>(input)) ^ flips,
            (I32{} + Load<V, int32_t>(input + 4)) ^ flips);
    if (row.rest > 0)
      visit((I32{} + Load<V, int32_t>(row.tail)) ^ flips,
            (I32{} + Load<V, int32_t>(row.tail + 4)) ^ flips);
  }

  // The weights are at most 15, so an int16 holds four products.
  static OCTAVO_INLINE I32 DotTwo(I32 sums, I32 first, I32 low, I32 second, I32 high) {
    if constexpr (V::kHasBytes) {
      return V::DotBytes(V::DotBytes(sums, first, low), second, high);
    } else {
      using I16 = typename V::I16;
      const I16 products = V::DotSaturating(V::DotSaturating(I16{}, first, low), second, high);
      return V::DotPairs(sums, (I32)products, (I32)(I16{} + 1));
    }
  }

  template <int kVectors>
  static OCTAVO_INLINE void MultiplyByNibbles(const Row& row, uint8_t flip,
                                              const std::byte*& weights, I32* sums) {
    const std::byte* next = weights;
    ForEachTwoWords(row, flip, [&](I32 first, I32 second) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j, next += V::kBytes) {
        const I32 stored = V::Opaque(Load<V>(next));
        sums[j] = DotTwo(sums[j], first, stored & 0x0F0F0F0F, second, (stored >> 4) & 0x0F0F0F0F);
      }
    });
    weights = next;
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[j] = Add<V>(sums[j], -row.excess);
  }

  // There are always four sums, to hide the latency of the products: a single vector takes turns on
  // them.
  template <int kVectors>
  static OCTAVO_INLINE void Multiply(const Row& row, I32 flip, const std::byte*& weights, I32* sums)
    requires V::kHasBytes
  {
    constexpr int kStep = 4 / kVectors;
    const std::byte* input = row.first;
    for (; row.end - input >= 4 * kStep; input += 4 * kStep, weights += 4 * V::kBytes) {
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        const I32 data = (I32{} + Load<V, int32_t>(input + j / kVectors * 4)) ^ flip;
        sums[j] = V::DotBytes(sums[j], data, Load<V>(weights + j * V::kBytes));
      }
    }
    if constexpr (kVectors == 1) {
      for (; input != row.end; input += 4, weights += V::kBytes)
        sums[0] = V::DotBytes(sums[0], (I32{} + Load<V, int32_t>(input)) ^ flip, Load<V>(weights));
      sums[0] = Add<V>(Add<V>(sums[0], sums[1]), Add<V>(sums[2], sums[3]));
    }
    if (row.rest == 0) return;
    const I32 data = (I32{} + Load<V, int32_t>(row.tail)) ^ flip;
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j, weights += V::kBytes)
      sums[j] = V::DotBytes(sums[j], data, Load<V>(weights));
  }

  template <int kVectors>
  static OCTAVO_INLINE void Multiply(const Row& row, I32 flip, const std::byte*& weights, I32* sums)
    requires V::kHasSaturatingBytes
  {
    for (const std::byte* input = row.first; input != row.end; input += kUnit)
      MultiplyNibbles<kVectors>(input, flip, kUnit / 4, weights, sums);
    if (row.rest > 0) MultiplyNibbles<kVectors>(row.tail, flip, (row.rest + 3) / 4, weights, sums);
  }

  // With half a byte of the data at a time, the saturating product is at most 2 * 15 * 128, and an
  // int16 holds eight of those.
  template <int kVectors>
  static OCTAVO_INLINE void MultiplyNibbles(const std::byte* input, I32 flip, int32_t words,
                                            const std::byte*& weights, I32* sums) {
    using I16 = typename V::I16;
    using Unit = Vector<uint8_t, kUnit>;
    static_assert(kUnit <= 8 * 4);
    const Unit data = Load<V, Unit>(input) ^ static_cast<uint8_t>(flip[0]);
    const Unit stored[2] = {data & 15, data >> 4};
    const auto* halves = reinterpret_cast<const std::byte*>(stored);
    asm("" : "+r"(halves) : "m"(stored));  // Broadcasts from memory need no vector unit.
    I16 products[kVectors][2] = {};
    for (int32_t word = 0; word < words; ++word, weights += kVectors * V::kBytes) {
      const I32 low = I32{} + Load<V, int32_t>(halves + ptrdiff_t{4} * word);
      const I32 high = I32{} + Load<V, int32_t>(halves + ptrdiff_t{4} * word + kUnit);
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        const I32 vector = V::Opaque(Load<V>(weights + j * V::kBytes));
        products[j][0] = V::DotSaturating(products[j][0], low, vector);
        products[j][1] = V::DotSaturating(products[j][1], high, vector);
      }
    }
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      sums[j] = V::DotPairs(sums[j], (I32)products[j][0], (I32)(I16{} + 1));
      sums[j] = V::DotPairs(sums[j], (I32)products[j][1], (I32)(I16{} + 16));
    }
  }

  // Moves `packed` past the block.
  template <int kVectors>
  static OCTAVO_INLINE void Block(const RowTask& task, const Row& row, const std::byte*& packed,
                                  std::byte* output, int32_t channels) {
    const std::byte* constants = packed;
    packed += kVectors * kConstantBytes;
    I32 sums[4] = {};
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j)
      sums[j] = Output::Start(constants + j * kConstantBytes, task.stage.start_factor);
    if constexpr (kNibbles) {
      MultiplyByNibbles<kVectors>(row, task.flip, packed, sums);
    } else {
      Multiply<kVectors>(row, (I32)(typename V::U8{} + task.flip), packed, sums);
    }
    if constexpr (kEpilogue == Epilogue::kSums) {
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j)
        StoreUpTo<V>(output + j * V::kBytes, sums[j], 4 * channels - j * V::kBytes);
    } else {
      StoreUpTo<V>(output, Narrowed<kVectors>(task.stage, constants, sums), channels);
    }
  }

  template <int kVectors>
  static OCTAVO_INLINE I32 Narrowed(const OutputStage& stage, const std::byte* constants,
                                    I32* sums) {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j, constants += kConstantBytes) {
      const I32 factors = Output::Get(constants, kFactor);
      sums[j] =
          Output::template Scale<kGeneral>(sums[j], constants, factors, V::OddToEven(factors));
    }
    using Shape = Tile<V, Epilogue::kNarrow, 1, kVectors>;
    const Output epilogue(stage);
    if (stage.plain) return Shape::template Narrowed<true>(epilogue, sums, 0);
    return Shape::template Narrowed<false>(epilogue, sums, 0);
  }
};

template <typename V, bool kNibbles = false>
void RowProduct(const RowTask& task, const std::byte* input, const std::byte* packed,
                std::byte* output) {
  if (!kNibbles && task.nibbles) return RowProduct<V, true>(task, input, packed, output);
  if (task.epilogue == Epilogue::kSums)
    return RowBlocks<V, Epilogue::kSums, false, kNibbles>::Run(task, input, packed, output);
  if (task.stage.general)
    return RowBlocks<V, Epilogue::kNarrow, true, kNibbles>::Run(task, input, packed, output);
  RowBlocks<V, Epilogue::kNarrow, false, kNibbles>::Run(task, input, packed, output);
}

}  // namespace octavo::simd
