// A tile of the matrix microkernel: pixels by vectors of channels, held in registers.

#pragma once

#include "kernels/cpu/simd/epilogue.h"

namespace octavo::simd {

template <typename V, Epilogue kEpilogue, int kRows, int kVectors>
struct Tile {
  using I32 = typename V::I32;
  using Output = VectorEpilogue<V, kEpilogue>;
  static constexpr int kCount = kRows * kVectors;
  static constexpr int kOutputBytes = OutputBytes(kEpilogue);
  static constexpr int kRowBytes = kVectors * V::kLanes * kOutputBytes;

  // Stored vector `index` of the tile, which is row-major. Vectors past its end repeat the last.
  template <bool kPlain>
  static OCTAVO_INLINE I32 Narrowed(const Output& epilogue, const I32* values, int index) {
    constexpr int kLast = kCount - 1;
    if constexpr (kOutputBytes == 1) {
      const I32 a = values[4 * index];
      const I32 b = values[std::min(4 * index + 1, kLast)];
      const I32 c = values[std::min(4 * index + 2, kLast)];
      const I32 d = values[std::min(4 * index + 3, kLast)];
      return V::OrderBytes(kPlain ? V::PackHalves(V::PackWords(a, b), V::PackWords(c, d))
                                  : epilogue.ToBytes(a, b, c, d));
    } else if constexpr (kOutputBytes == 2) {
      return V::OrderHalves(
          epilogue.ToHalves(values[2 * index], values[std::min(2 * index + 1, kLast)]));
    } else {
      return epilogue.Clamp(values[index]);
    }
  }

  template <bool kWhole, bool kPlain = false>
  static OCTAVO_INLINE void Write(const GemmTask& task, int first, const I32* values) {
    const Output epilogue(*Unforeseen(task.stage));
    const size_t stride = task.output_stride;
    const int bytes = kWhole ? kRowBytes : task.channels * kOutputBytes;
    std::byte* output = task.output + first * stride;
    OCTAVO_UNROLL
    for (int index = 0; index * V::kBytes < kRows * kRowBytes; ++index) {
      const I32 stored = Narrowed<kPlain>(epilogue, values, index);
      if constexpr (kRowBytes >= V::kBytes) {
        const int within = index * V::kBytes % kRowBytes;
        StoreUpTo<V>(output + within, stored, bytes - within);
        if (within + V::kBytes == kRowBytes) output += stride;
      } else {
        constexpr int kPieces = V::kBytes / kRowBytes;
        V::template StorePieces<kPieces>(output, stride, stored,
                                         std::min(kPieces, kRows - index * kPieces), bytes);
        output += kPieces * stride;
      }
    }
  }

  static OCTAVO_INLINE const std::byte* Constants(const GemmTask& task, int vector) {
    return Unforeseen(task.packed) + vector * Output::kConstantBytes;
  }

  static OCTAVO_INLINE void Start(const GemmTask& task, int first, I32* sums) {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const I32 start = Output::Start(Constants(task, j), task.stage->start_factor);
      OCTAVO_UNROLL
      for (int i = j; i < kCount; i += kVectors) sums[i] = start;
    }
    if (kEpilogue == Epilogue::kFloat || kEpilogue == Epilogue::kWide ||
        task.pixel_terms == nullptr)
      return;
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i) {
      sums[i] =
          (I32)((typename V::U32)sums[i] -
                Load<V, typename V::U32>(task.pixel_terms + (first + i / kVectors) * V::kLanes));
    }
  }

  // A column at a time, so that its constants fit the registers that the tile leaves.
  template <bool kGeneral>
  static OCTAVO_INLINE void Scale(const GemmTask& task, I32* sums) {
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const std::byte* constants = Constants(task, j);
      OCTAVO_UNROLL
      for (int i = j; i < kCount; i += kVectors)
        sums[i] = V::Opaque(Output::template Scale<kGeneral>(sums[i], constants));
    }
  }

  static OCTAVO_INLINE void Complete(const GemmTask& task, int first, I32* sums) {
    if (kEpilogue == Epilogue::kNarrow && task.stage->general) {
      Scale<true>(task, sums);
    } else if (kEpilogue == Epilogue::kNarrow || kEpilogue == Epilogue::kWide) {
      Scale<false>(task, sums);
    }
    Store(task, first, sums);
  }

  static OCTAVO_INLINE void Store(const GemmTask& task, int first, const I32* values) {
    if (kEpilogue == Epilogue::kNarrow && task.stage->plain &&
        task.channels == kVectors * V::kLanes) {
      Write<true, true>(task, first, values);
    } else if (task.channels == kVectors * V::kLanes) {
      Write<true>(task, first, values);
    } else {
      Write<false>(task, first, values);
    }
  }

  // Adds the products of the word at `at` in each row, and moves `weights` past its own.
  template <Word kWord, typename Unit = int32_t>
  static OCTAVO_INLINE void AddWord(const std::byte* const* rows, ptrdiff_t at,
                                    const std::byte*& weights, I32* sums) {
    I32 vectors[kVectors];
    OCTAVO_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      vectors[j] = Load<V>(weights + j * V::kBytes);
      // Otherwise GCC loads them again for each row.
      if constexpr (kRows > 1) vectors[j] = V::Opaque(vectors[j]);
    }
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const I32 data = (I32)(Vector<Unit, V::kBytes>{} + Load<V, Unit>(rows[row] + at));
      OCTAVO_UNROLL
      for (int j = 0; j < kVectors; ++j)
        sums[row * kVectors + j] = Accumulate<V, kWord>(sums[row * kVectors + j], data, vectors[j]);
    }
    weights += kVectors * V::kBytes;
  }

  // Adds the products of the segments [segment, last), and moves `weights` past theirs.
  template <Word kWord, typename Unit = int32_t>
  static OCTAVO_INLINE void Multiply(const GemmTask& task, int first, const Segment* segment,
                                     const Segment* last, const std::byte*& weights, I32* sums) {
    const std::byte* rows[kRows];
    OCTAVO_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = task.input + task.pixel_offsets[first + row];
    do {
      ptrdiff_t at = segment->offset;
      const ptrdiff_t end = at + ptrdiff_t{4} * segment->words;
      do {
        AddWord<kWord, Unit>(rows, at, weights, sums);
        at += sizeof(Unit);
      } while (at != end);
    } while (++segment != last);
  }

  template <Word kWord>
  static OCTAVO_INLINE void Compute(const GemmTask& task, int first) {
    I32 sums[kCount];
    Start(task, first, sums);
    const std::byte* weights = task.packed + kVectors * Output::kConstantBytes;
    Multiply<kWord>(task, first, task.segments, task.segments + task.segment_count, weights, sums);
    OCTAVO_UNROLL
    for (I32& sum : sums) sum = V::Opaque(sum);
    Complete(task, first, sums);
  }

  // Lane 2i + kOdd of `low` and then of `high`.
  template <int kOdd, size_t... kLane>
  static OCTAVO_INLINE I32 EveryOther(I32 low, I32 high, std::index_sequence<kLane...> /*lanes*/) {
    return __builtin_shufflevector(low, high, (2 * kLane + kOdd)...);
  }

  // See Microkernels::paired_gemm. Each half of a vector of channels has a vector of sums.
  template <int kHalves>
  static OCTAVO_INLINE void ComputePaired(const GemmTask& task, int first) {
    constexpr auto kLanes = std::make_index_sequence<V::kLanes>();
    I32 pairs[kRows * kHalves];
    OCTAVO_UNROLL
    for (I32& pair : pairs) pair = V::Opaque(I32{});
    const std::byte* weights = task.packed + kVectors * Output::kConstantBytes;
    Tile<V, kEpilogue, kRows, kHalves>::template Multiply<Word::kBytes, int64_t>(
        task, first, task.segments, task.segments + task.segment_count, weights, pairs);
    OCTAVO_UNROLL
    for (I32& pair : pairs) pair = V::Opaque(pair);
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const I32* row = pairs + i / kVectors * kHalves;
      const I32 low = row[i % kVectors * 2];
      const I32 high = row[std::min(i % kVectors * 2 + 1, kHalves - 1)];
      pairs[i] =
          V::Opaque(Add<V>(EveryOther<0>(low, high, kLanes), EveryOther<1>(low, high, kLanes)));
    }
    I32 sums[kCount];
    Start(task, first, sums);
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i] = Add<V>(sums[i], pairs[i]);
    Complete(task, first, sums);
  }

  // kWide, for a window too deep for 32 bits.
  [[gnu::noinline]] static void ComputeWithSpills(const GemmTask& task, int first) {
    LongSums<V> totals[kCount];
    for (int i = 0; i < kCount; ++i) totals[i] = Output::StartLong(Constants(task, i % kVectors));
    const std::byte* weights = task.packed + kVectors * Output::kConstantBytes;
    const Segment* end = task.segments + task.segment_count;
    for (const Segment* segment = task.segments; segment != end;) {
      const Segment* last = segment + 1;
      while (last != end && !last[-1].spill) ++last;
      I32 sums[kCount];
      OCTAVO_UNROLL
      for (I32& sum : sums) sum = V::Opaque(I32{});
      Multiply<Word::kPairs>(task, first, std::exchange(segment, last), last, weights, sums);
      OCTAVO_UNROLL
      for (int i = 0; i < kCount; ++i) {
        LongSums<V>& total = Unforeseen(totals)[i];
        total = Output::Spill(total, V::Opaque(sums[i]), Constants(task, i % kVectors));
      }
    }
    I32 values[kCount];
    OCTAVO_UNROLL
    for (int i = 0; i < kCount; ++i)
      values[i] = Output::Scale(totals[i], Constants(task, i % kVectors));
    Store(task, first, values);
  }
};

}  // namespace octavo::simd
