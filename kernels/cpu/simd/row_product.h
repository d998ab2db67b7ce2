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

  // Gives the block's bytes, and moves `packed` past it. There are always four sums, to hide the
  // latency of the products: a single vector takes turns on them.
  template <int kVectors>
  static OCTAVO_INLINE I32 Block(const RowTask& task, const std::byte* input,
                                 const std::byte*& packed) {
    constexpr int kStep = 4 / kVectors;
    const std::byte* constants = packed;
    const std::byte* weights = constants + kVectors * kConstantBytes;
    const I32 flip = (I32)(typename V::U8{} + task.flip);
    I32 sums[4] = {};
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j)
      sums[j] = Finishing::Get(constants + j * kConstantBytes, kStart);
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
    packed = weights;
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j, constants += kConstantBytes) {
      const I32 factors = Finishing::Get(constants, kFactor);
      sums[j] =
          Finishing::template Scale<kGeneral>(sums[j], constants, factors, V::OddToEven(factors));
    }
    using Shape = Tile<V, Finish::kNarrow, 1, kVectors>;
    const Finishing finisher(task.stage);
    return task.stage.plain ? Shape::template Narrowed<true>(finisher, sums, 0)
                            : Shape::template Narrowed<false>(finisher, sums, 0);
  }
};

template <typename V>
void RowProduct(const RowTask& task, const std::byte* input, const std::byte* packed,
                std::byte* output) {
  if (task.stage.general) return RowBlocks<V, true>::Run(task, input, packed, output);
  RowBlocks<V, false>::Run(task, input, packed, output);
}

}  // namespace octavo::simd
