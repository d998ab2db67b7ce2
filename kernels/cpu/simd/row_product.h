// The microkernel for a RowTask.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

template <typename V, bool kGeneral>
class RowBlocks {
 public:
  [[gnu::noinline]] static void Run(const RowTask& task, const std::byte* input,
                                    const std::byte* packed, std::byte* output) {
    int32_t left = task.channels;
    for (; left >= 4 * V::kLanes; left -= 4 * V::kLanes, output += 4 * V::kLanes)
      Store<V>(output, Block<4>(task, input, packed));
    for (; left > 0; left -= V::kLanes, output += V::kLanes)
      V::StorePartial(output, Block<1>(task, input, packed), std::min(left, V::kLanes));
  }

 private:
  using I32 = typename V::I32;
  using Finishing = Finisher<V, Finish::kNarrow>;
  static constexpr int kConstantBytes = RowConstantCount(kGeneral) * V::kBytes;

  // There are always four sums, to hide the latency of the products: a single vector takes turns on
  // them.
  template <int kVectors>
  static OCTAVO_INLINE void Multiply(const RowTask& task, const std::byte* input,
                                     const std::byte*& weights, I32* sums)
    requires V::kHasBytes
  {
    constexpr int kStep = 4 / kVectors;
    const I32 flip = (I32)(typename V::U8{} + task.flip);
    const std::byte* end = input + ptrdiff_t{4} * task.words;
    for (; end - input >= 4 * kStep; input += 4 * kStep, weights += 4 * V::kBytes) {
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        const I32 data = (I32{} + Load<V, int32_t>(input + j / kVectors * 4)) ^ flip;
        sums[j] = V::DotBytes(sums[j], data, Load<V>(weights + j * V::kBytes));
      }
    }
    if constexpr (kVectors == 1) {
      for (; input != end; input += 4, weights += V::kBytes)
        sums[0] = V::DotBytes(sums[0], (I32{} + Load<V, int32_t>(input)) ^ flip, Load<V>(weights));
      sums[0] = Add<V>(Add<V>(sums[0], sums[1]), Add<V>(sums[2], sums[3]));
    }
  }

  // With half a byte of the data at a time, the saturating product is at most 2 * 15 * 128, and an
  // int16 holds eight of those.
  template <int kVectors>
  static OCTAVO_INLINE void Multiply(const RowTask& task, const std::byte* input,
                                     const std::byte*& weights, I32* sums)
    requires V::kHasSaturatingBytes
  {
    using I16 = typename V::I16;
    static_assert(V::kLanes <= 8);
    for (int32_t left = task.words; left > 0; left -= V::kLanes, input += V::kBytes) {
      const int32_t words = std::min(left, V::kLanes);
      typename V::U8 data{};
      if (words == V::kLanes) [[likely]] {
        data = Load<V, typename V::U8>(input);
      } else {
        typename V::U8 part{};
        std::memcpy(&part, input, size_t{4} * words);
        data = part;
      }
      data ^= task.flip;
      const I32 stored[2] = {(I32)(data & 15), (I32)(data >> 4)};
      const auto* halves = reinterpret_cast<const std::byte*>(stored);
      asm("" : "+r"(halves) : "m"(stored));  // Broadcasts from memory need no vector unit.
      I16 products[kVectors][2] = {};
      for (int32_t word = 0; word < words; ++word, weights += kVectors * V::kBytes) {
        const I32 low = I32{} + Load<V, int32_t>(halves + ptrdiff_t{4} * word);
        const I32 high = I32{} + Load<V, int32_t>(halves + ptrdiff_t{4} * word + V::kBytes);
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
  }

  // Gives the block's bytes, and moves `packed` past it.
  template <int kVectors>
  static OCTAVO_INLINE I32 Block(const RowTask& task, const std::byte* input,
                                 const std::byte*& packed) {
    const std::byte* constants = packed;
    packed += kVectors * kConstantBytes;
    I32 sums[4] = {};
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j)
      sums[j] = Finishing::Get(constants + j * kConstantBytes, kStart);
    Multiply<kVectors>(task, input, packed, sums);
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j, constants += kConstantBytes) {
      const I32 factors = Finishing::Get(constants, kFactor);
      sums[j] =
          Finishing::template Scale<kGeneral>(sums[j], constants, factors, V::OddToEven(factors));
    }
    using Shape = Tile<V, Finish::kNarrow, 1, kVectors>;
    const Finishing finisher(task.stage);
    if (task.stage.plain) return Shape::template Narrowed<true>(finisher, sums, 0);
    return Shape::template Narrowed<false>(finisher, sums, 0);
  }
};

template <typename V>
void RowProduct(const RowTask& task, const std::byte* input, const std::byte* packed,
                std::byte* output) {
  if (task.stage.general) return RowBlocks<V, true>::Run(task, input, packed, output);
  RowBlocks<V, false>::Run(task, input, packed, output);
}

}  // namespace octavo::simd
