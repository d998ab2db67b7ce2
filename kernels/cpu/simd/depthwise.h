// The depthwise microkernel. A word of a staged band holds one element under several rows of the
// window, so each product takes a whole vector of data.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

// Loads limit it, so as many of its constants as fit stay in registers. `kWords` is 0 for any
// number.
template <typename V, Word kWord, Epilogue kEpilogue, int kWords, bool kGeneral>
class DepthwiseBlock {
 public:
  [[gnu::noinline]] static void Run(const DepthwiseTask& task) { DepthwiseBlock(task).Rows(); }

 private:
  using I32 = typename V::I32;
  using Output = VectorEpilogue<V, kEpilogue>;
  static constexpr int kOutputBytes = OutputBytes(kEpilogue);
  static constexpr bool kRoomy = V::kMaxVectors == 4;  // It has 32 registers.
  static constexpr int kHeldWords =
      kRoomy ? std::min(kWords, kEpilogue == Epilogue::kNarrow ? 3 : 5) : 0;
  static constexpr bool kHoldsFactors = kRoomy && kEpilogue == Epilogue::kNarrow;

  OCTAVO_INLINE explicit DepthwiseBlock(const DepthwiseTask& task) : task_(task) {
    OCTAVO_UNROLL
    for (int i = 0; i < 4 * kHeldWords; ++i)
      held_[i] = V::Opaque(Load<V>(task.weights + i * V::kBytes));
    if constexpr (kHoldsFactors) {
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        even_[j] = V::Opaque(Output::Get(Constants(j), kFactor));
        odd_[j] = V::Opaque(Output::Get(Constants(j), kOddFactor));
      }
    }
  }

  OCTAVO_INLINE const std::byte* Constants(int vector) const {
    return task_.constants + vector * Output::kConstantBytes;
  }

  template <bool kMayBeHeld>
  OCTAVO_INLINE void AddWord(const std::byte* const* inputs, ptrdiff_t word, I32* sums) const {
    const ptrdiff_t offset = task_.word_offsets[word];
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      const I32 weights = kMayBeHeld && word < kHeldWords
                              ? held_[4 * word + j]
                              : Load<V>(task_.weights + (4 * word + j) * V::kBytes);
      sums[j] = Accumulate<V, kWord>(sums[j], Load<V>(inputs[j] + offset), weights);
    }
  }

  OCTAVO_INLINE void Compute(const std::byte* const* inputs, int32_t start_factor,
                             I32* sums) const {
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] = Output::Start(Constants(j), start_factor);
    if constexpr (kWords == 0) {
      for (int32_t word = 0; word < task_.words; ++word) AddWord<false>(inputs, word, sums);
    } else {
      OCTAVO_UNROLL
      for (int word = 0; word < kWords; ++word) AddWord<true>(inputs, word, sums);
    }
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      if constexpr (kHoldsFactors) {
        sums[j] = Output::template Scale<kGeneral>(sums[j], Constants(j), even_[j], odd_[j]);
      } else {
        sums[j] = Output::template Scale<kGeneral>(sums[j], Constants(j));
      }
    }
  }

  OCTAVO_INLINE void Rows() const {
    using Block = Tile<V, kEpilogue, 1, 4>;
    const OutputStage stage = *task_.stage;
    const Output epilogue(stage);
    for (int32_t row = 0; row < task_.rows; ++row) {
      const std::byte* inputs[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j)
        inputs[j] = task_.input + row * task_.input_pitch + task_.vector_offsets[j];
      std::byte* output = task_.output + row * task_.output_pitch;
      for (int32_t left = task_.count; left > 0; --left, output += task_.output_step) {
        I32 sums[4];
        Compute(inputs, stage.start_factor, sums);
        OCTAVO_UNROLL
        for (const std::byte*& input : inputs) input += task_.input_step;
        const int bytes = kOutputBytes * (left == 1 ? task_.last_length : task_.length);
        OCTAVO_UNROLL
        for (int i = 0; i < kOutputBytes; ++i) {
          if (kOutputBytes == 1 && stage.plain) {
            StoreUpTo<V>(output, Block::template Narrowed<true>(epilogue, sums, 0), bytes);
          } else {
            StoreUpTo<V>(output + i * V::kBytes, Block::template Narrowed<false>(epilogue, sums, i),
                         bytes - i * V::kBytes);
          }
        }
      }
    }
  }

  const DepthwiseTask task_;  // Stores cannot alias this copy.
  I32 held_[4 * kHeldWords + 1];
  I32 even_[4];
  I32 odd_[4];
};

template <typename V, Word kWord, Epilogue kEpilogue>
void Depthwise(const DepthwiseTask& task) {
  constexpr bool kNarrow = kEpilogue == Epilogue::kNarrow;
  constexpr int kUsual = 3 * DivideUp(3, ValuesPerWord(kWord));  // Of a 3 x 3 window.
  if (kNarrow && task.stage->general) {
    if (task.words == kUsual)
      return DepthwiseBlock<V, kWord, kEpilogue, kUsual, kNarrow>::Run(task);
    return DepthwiseBlock<V, kWord, kEpilogue, 0, kNarrow>::Run(task);
  }
  if (task.words == kUsual) return DepthwiseBlock<V, kWord, kEpilogue, kUsual, false>::Run(task);
  DepthwiseBlock<V, kWord, kEpilogue, 0, false>::Run(task);
}

}  // namespace octavo::simd
