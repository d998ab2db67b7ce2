// The depthwise microkernel. A word of a staged band holds one element under several rows of the
// window, so each product takes a whole vector of data.

#pragma once

#include "kernels/cpu/simd/tile.h"

namespace octavo::simd {

// Loads limit it, so as many of its constants as fit stay in registers. `kWords` is 0 for any
// number, and then several places share each load of weights.
template <typename V, Word kWord, Epilogue kEpilogue, int kWords, bool kGeneral>
class DepthwiseBlock {
 public:
  [[gnu::noinline]] static void Run(const DepthwiseTask& task) {
    if constexpr (kWords == 0) {
      DepthwiseBlock(task).Together();
    } else {
      DepthwiseBlock(task).Rows();
    }
  }

 private:
  using I32 = typename V::I32;
  using Output = VectorEpilogue<V, kEpilogue>;
  static constexpr int kOutputBytes = OutputBytes(kEpilogue);
  static constexpr bool kRoomy = V::kMaxVectors == 4;  // It has 32 registers.
  static constexpr int kHeldWords =
      kRoomy ? std::min(kWords, kEpilogue == Epilogue::kNarrow ? 3 : 5) : 0;
  static constexpr bool kHoldsFactors = kRoomy && kEpilogue == Epilogue::kNarrow && kWords > 0;
  static constexpr int kPlaces = kRoomy ? 4 : 2;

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

  OCTAVO_INLINE void AddWord(const std::byte* const* inputs, ptrdiff_t word, I32* sums) const {
    const ptrdiff_t offset = task_.word_offsets[word];
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      const I32 weights = word < kHeldWords ? held_[4 * word + j]
                                            : Load<V>(task_.weights + (4 * word + j) * V::kBytes);
      sums[j] = Accumulate<V, kWord>(sums[j], Load<V>(inputs[j] + offset), weights);
    }
  }

  OCTAVO_INLINE void Compute(const std::byte* const* inputs, int32_t start_factor,
                             I32* sums) const {
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] = Output::Start(Constants(j), start_factor);
    OCTAVO_UNROLL
    for (int word = 0; word < kWords; ++word) AddWord(inputs, word, sums);
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      if constexpr (kHoldsFactors) {
        sums[j] = Output::template Scale<kGeneral>(sums[j], Constants(j), even_[j], odd_[j]);
      } else {
        sums[j] = Output::template Scale<kGeneral>(sums[j], Constants(j));
      }
    }
  }

  static OCTAVO_INLINE void Write(const Output& epilogue, bool plain, const I32* values,
                                  std::byte* output, int bytes) {
    using Block = Tile<V, kEpilogue, 1, 4>;
    OCTAVO_UNROLL
    for (int i = 0; i < kOutputBytes; ++i) {
      if (kOutputBytes == 1 && plain) {
        StoreUpTo<V>(output, Block::template Narrowed<true>(epilogue, values, 0), bytes);
      } else {
        StoreUpTo<V>(output + i * V::kBytes, Block::template Narrowed<false>(epilogue, values, i),
                     bytes - i * V::kBytes);
      }
    }
  }

  // Takes the places of all rows in order, kPlaces at a time. Past the end the last one repeats.
  OCTAVO_INLINE void Together() const {
    int32_t row = 0;
    int32_t column = 0;
    for (int32_t left = task_.rows * task_.count; left > 0; left -= kPlaces) {
      const std::byte* inputs[kPlaces];
      std::byte* outputs[kPlaces];
      int lengths[kPlaces];
      I32 sums[kPlaces][4];
      OCTAVO_UNROLL
      for (int i = 0; i < kPlaces; ++i) {
        inputs[i] = task_.input + row * task_.input_pitch + ptrdiff_t{column} * task_.input_step;
        outputs[i] = task_.output + row * task_.output_pitch + column * task_.output_step;
        lengths[i] = column + 1 == task_.count ? task_.last_length : task_.length;
        if (i + 1 < left && ++column == task_.count) column = 0, ++row;
        OCTAVO_UNROLL
        for (int j = 0; j < 4; ++j)
          sums[i][j] = Output::Start(Constants(j), task_.stage->start_factor);
      }
      const std::byte* weights = task_.weights;
      for (const int32_t word : std::span(task_.word_offsets, task_.words)) {
        OCTAVO_UNROLL
        for (int j = 0; j < 4; ++j, weights += V::kBytes) {
          const I32 own = V::Opaque(Load<V>(weights));
          const ptrdiff_t offset = ptrdiff_t{word} + task_.vector_offsets[j];
          OCTAVO_UNROLL
          for (int i = 0; i < kPlaces; ++i)
            sums[i][j] = Accumulate<V, kWord>(sums[i][j], Load<V>(inputs[i] + offset), own);
        }
      }
      OCTAVO_UNROLL
      for (int i = 0; i < 4 * kPlaces; ++i) sums[i / 4][i % 4] = V::Opaque(sums[i / 4][i % 4]);
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        const std::byte* constants = Unforeseen(Constants(j));
        OCTAVO_UNROLL
        for (I32(&place)[4] : sums)
          place[j] = V::Opaque(Output::template Scale<kGeneral>(place[j], constants));
      }
      const OutputStage& stage = *Unforeseen(task_.stage);
      const Output epilogue(stage);
      const bool plain = stage.plain;
      OCTAVO_UNROLL
      for (int i = 0; i < kPlaces; ++i)
        Write(epilogue, plain, sums[i], outputs[i], kOutputBytes * lengths[i]);
    }
  }

  OCTAVO_INLINE void Rows() const {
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
        Write(epilogue, stage.plain, sums, output,
              kOutputBytes * (left == 1 ? task_.last_length : task_.length));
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
