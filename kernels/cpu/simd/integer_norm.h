// Layer normalization of codes, with the bits of ops::Standardizer and the reference kernel.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

template <typename V, typename Code>
struct IntegerNormCall {
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using U64 = typename V::U64;
  static constexpr int kBlock = 4 * V::kLanes;
  // The constants are a vector of each in turn, for a whole number of blocks.
  enum Part : uint8_t { kLeft, kFraction, kRight, kFineOffset, kParts };

  Operand input;
  Operand output;
  const int32_t* constants;
  int32_t rows;
  int32_t length;
  int64_t variance_floor;
  OutputCodes codes;
  int tasks;
  bool rms;
  int32_t centre;

  // Whether no step overflows. A standardized value is below the root of the length.
  static bool Fits(const NodeView& node) {
    const ops::Multipliers gains(node);
    const int bits = ops::Standardizer::kFractionBits + (BitLength(gains.size()) + 1) / 2 + 1;
    for (size_t i = 0; i < gains.size(); ++i) {
      if (bits + gains[i].shift > 30 || std::abs(int64_t{node.get(ops::kOffsets)[i]}) >= 1 << 29)
        return false;
    }
    return CodeWriter<V, Code>::Fits(ops::ReadOutputCodes(node));
  }

  static size_t ConstantCount(int32_t length) { return kParts * AlignUp(length, kBlock); }

  static void Pack(const NodeView& node, int32_t* to) {
    const ops::Multipliers gains(node);
    const auto offsets = node.get(ops::kOffsets);
    std::fill_n(to, ConstantCount(node.input(0).shape.last()), 0);
    for (size_t i = 0; i < offsets.size(); ++i) {
      int32_t* own = to + i / V::kLanes * V::kLanes * kParts + i % V::kLanes;
      own[kLeft * V::kLanes] = std::max(gains[i].shift, 0);
      own[kFraction * V::kLanes] = gains[i].fraction;
      own[kRight * V::kLanes] = std::max(-gains[i].shift, 0);
      own[kFineOffset * V::kLanes] = offsets[i];
    }
  }

  OCTAVO_INLINE ops::Standardizer Measure(const BlockReader<V, Code>& row) const {
    I32 sums = {};
    U64 squares = {};
    for (int32_t at = 0; at < length; at += kBlock) {
      OCTAVO_UNROLL
      for (int j = 0; j < kBlock; j += V::kLanes) {
        const I32 x = LoadCodes<V>(row[at] + j);
        sums += x;
        squares +=
            V::MultiplyEvenSigned(x, x) + V::MultiplyEvenSigned(V::OddToEven(x), V::OddToEven(x));
      }
    }
    uint64_t total = 0;
    for (int lane = 0; lane < V::kLanes / 2; ++lane) total += squares[lane];
    const int64_t sum = SumOfLanes<V>(sums);
    return {length, rms ? 0 : sum,
            static_cast<int64_t>(total) + (int64_t{length} * centre - 2 * sum) * centre,
            variance_floor};
  }

  // Halves go away from zero, so it rounds the magnitude.
  static OCTAVO_INLINE I32 Standardize(I32 distances, I32 inverse, int shift) {
    const I32 sizes = distances < 0 ? -distances : distances;
    const uint64_t half = uint64_t{1} << (shift - 1);
    const U64 even = (V::MultiplyEven(sizes, inverse) + half) >> shift;
    const U64 odd = (V::MultiplyEven(V::OddToEven(sizes), inverse) + half) >> shift;
    const U32 rounded = (U32)(even | odd << 32);  // Lanes past the row's end may have any size.
    return distances < 0 ? (I32)-rounded : (I32)rounded;
  }

  void RunRow(const Code* values, Code* result) const {
    const BlockReader<V, Code> row(values, 1, length);
    const ops::Standardizer standardizer = Measure(row);
    const I32 inverse = (I32)(U32{} + static_cast<uint32_t>(standardizer.inverse()));
    const auto sum = static_cast<int32_t>(standardizer.sum()) + length * centre;
    const CodeWriter<V, Code> writer(codes);
    const int32_t* own = constants;
    for (int32_t at = 0, end = length; at < end; at += kBlock) {
      I32 results[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j, own += kParts * V::kLanes) {
        const auto part = [&](Part which) { return Load<V>(own + which * V::kLanes); };
        const I32 standard = Standardize(LoadCodes<V>(row[at] + j * V::kLanes) * end - sum, inverse,
                                         standardizer.shift());
        const I32 scaled = ShiftRightRounding<V>(
            MultiplyFractions<V>((I32)((U32)standard << (U32)part(kLeft)), part(kFraction)),
            part(kRight));
        const I32 fine = scaled + part(kFineOffset);
        constexpr int kBits = ops::Standardizer::kOffsetBits;
        results[j] = (fine + (1 << (kBits - 1)) + (fine >> 31)) >> kBits;
      }
      writer(results, result + at, std::min(end - at, kBlock));
    }
  }

  void Run(const Frame& frame) const {
    frame.ParallelFor(tasks, [&](int task) {
      for (size_t row = size_t{1} * rows * task / tasks;
           row < size_t{1} * rows * (task + 1) / tasks; ++row)
        RunRow(frame.Read<Code>(input) + row * length, frame.Write<Code>(output) + row * length);
    });
  }
};

template <typename V>
bool PrepareIntegerNorm(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const int32_t length = input.shape.last();
  if (!input.is_quantized() || length < V::kLanes) return false;
  return VisitCodeType(input.type, [&]<typename Code>(Code) {
    using Call = IntegerNormCall<V, Code>;
    static constexpr char kKind = 0;
    if (!context.Remember({&kKind}, [&] { return Call::Fits(node); }) ||
        !context.CanPack({&kKind, 1}))
      return false;
    const int32_t* constants = context.Pack<int32_t>({&kKind, 1}, Call::ConstantCount(length),
                                                     [&](int32_t* to) { Call::Pack(node, to); });
    const auto floor = node.get(ops::kVarianceFloor);
    return context.Bind(Call{input, node.output(0), constants, input.elements() / length, length,
                             int64_t{floor[0]} << floor[1], ops::ReadOutputCodes(node),
                             TaskCount(input.elements(), context.threads()), node.get(ops::kRms),
                             node.get(ops::kRms) ? input.zero_point() : 0});
  });
}

}  // namespace octavo::simd
