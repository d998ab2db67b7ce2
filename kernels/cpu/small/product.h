// A matrix of constant weights with its bias and multipliers: the part that convolutions, dense
// layers and the gates of recurrent nodes share.
//
// Each kernel has two forms. The one for int8 data, weights and results is small. The mixed one
// also takes int16 data, 4-bit weights, and results of another width or in float.

#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/small/lanes.h"
#include "kernels/cpu/small/multiply.h"
#include "runtime/node.h"
#include "runtime/plan/memory.h"

namespace octavo::small {

// The largest product of an int8 code, less its zero point, and a weight.
inline constexpr int32_t kLargestProduct = 255 * 128;

// int16 data takes 64-bit sums, added up from parts of kWideDepth products, which fit 32 bits.
template <typename Code>
using Sum = std::conditional_t<sizeof(Code) == 1, int32_t, int64_t>;
inline constexpr int32_t kWideDepth = 496;

// Whether the weights are constant, symmetric, and of 8 or 4 bits, the bias is constant, and the
// data is int8, with few enough products for 32 bits, or symmetric int16. No value of a weight,
// bias or multiplier matters, so a model that is updated in the field needs the same kernels.
bool IsSupported(const TensorView& data, const TensorView& weights, const TensorView& bias,
                 int32_t depth);

enum class EpilogueKind : uint8_t {
  kUsual,   // Every multiplier is, as OneLane::IsUsual has it.
  kNarrow,  // Sums with their bias fit 32 bits, and no multiplier is negative.
  kWide,
  kUnshifted,  // As kUsual, but some have no shift and a fraction below 2^30, as for "round_once".
};

struct Product {
  // For operands that are supported. `pairs` are the multipliers of `rows` rows, or one for all.
  static Product Of(const TensorView& data, const TensorView& matrix, const TensorView& addends,
                    const int32_t* pairs, bool per_row, int32_t rows, int32_t products);

  bool has_nibbles() const { return IsBuilt(DataType::kInt4) && nibbles; }
  // Rows of 4-bit weights are widened in scratch, four at a time.
  uint64_t unpacked_bytes() const { return nibbles ? WindowBytes(depth) : 0; }

  int64_t BiasOf(const CallMemory& memory, int32_t row) const;
  // The reference's own arithmetic, for one sum that has no bias yet.
  int32_t RescaleExactly(const CallMemory& memory, int32_t row, int64_t sum) const;

  // The constants of the rows from `first` on, for an epilogue that is not wide.
  OCTAVO_INLINE const int32_t* Biases(const CallMemory& memory, int32_t first) const {
    return bias.present() ? memory.Read(bias) + first : kNoBias;
  }
  OCTAVO_INLINE const int32_t* Pairs(const CallMemory& memory, int32_t first) const {
    return memory.Read(multipliers) + (per_row ? 2 * first : 0);
  }

  // Gives the sums of some rows, as `multiply(rows, sums)` lays them out for kPixels. There are at
  // most kChunk, unless it is one vector of int8.
  template <typename Code, bool kMixed, int32_t kPixels, typename Multiply>
  OCTAVO_INLINE void SumRows(const CallMemory& memory, std::byte* unpacked, int32_t first,
                             int32_t count, Sum<Code>* sums, const Multiply& multiply) const {
    const bool packed = kMixed && has_nibbles();
    int32_t done = 0;
    do {
      const Rows rows = packed
                            ? Unpack(memory, first + done, std::min<int32_t>(4, count - done),
                                     reinterpret_cast<int8_t*>(unpacked))
                            : Rows{memory.Read(weights) + first * stride, stride, count, 0, depth};
      if constexpr (sizeof(Code) == 1) {
        multiply(rows, sums + done);
      } else {
        SumInParts<kPixels>(rows, sums + done, multiply);
      }
      done += rows.count;
    } while (packed && done < count);
  }

  // SumRows with one vector.
  template <typename Code, bool kMixed>
  OCTAVO_INLINE void SumVector(const CallMemory& memory, std::byte* unpacked, const Code* data,
                               int32_t first, int32_t count, Sum<Code>* sums) const {
    SumRows<Code, kMixed, 1>(memory, unpacked, first, count, sums,
                             [&](const Rows& rows, int32_t* to) __attribute__((always_inline)) {
                               MultiplyVector(data, offset, rows, to);
                             });
  }

  Constant<int8_t> weights;
  Constant<int32_t> bias;         // May be absent.
  Constant<int32_t> multipliers;  // Or the weights' scales, where sums go to float.
  int32_t depth;
  int32_t stride;  // Between rows, in weights.
  int16_t offset;  // Added to the data. It is 0 if the converter folded it into the bias.
  bool nibbles;
  bool per_row;
  bool wide_bias;      // Its elements are int64.
  bool wide_rounding;  // By RescaleWide.
  EpilogueKind epilogue;
  bool unused;

 private:
  static const int32_t kNoBias[4 * kChunk];

  Rows Unpack(const CallMemory& memory, int32_t first, int32_t count, int8_t* to) const;

  template <int32_t kPixels, typename Multiply>
  static void SumInParts(const Rows& rows, int64_t* sums, const Multiply& multiply) {
    for (Rows part = rows; part.first < rows.depth; part.first += kWideDepth) {
      part.depth = std::min(kWideDepth, rows.depth - part.first);
      int32_t own[kPixels * kChunk];
      multiply(part, own);
      for (int32_t start = 0; start < kPixels * kChunk; start += kChunk) {
        for (int32_t i = start; i < start + rows.count; ++i)
          sums[i] = own[i] + (part.first == 0 ? 0 : sums[i]);
      }
    }
  }
};

// Widens `count` 4-bit weights, from the one at index `first` on.
void UnpackNibbles(const int8_t* packed, int32_t first, int32_t count, int8_t* to);

}  // namespace octavo::small
