// Functions of one int16 element, by a curve or a whole table. Only looking up is scalar: on a Zen
// 4 core that takes 1.6 cycles for each element, and permutes of the curve were no faster.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

template <typename V>
struct WideTableCall {
  static constexpr int32_t kPiece = 256;

  Operand input;
  Operand output;
  int32_t elements;
  const int16_t* table;
  bool is_curve;
  OutputCodes codes;
  int tasks;

  // A whole piece, of which `count` results are stored.
  void RunPiece(const int16_t* from, int16_t* to, int32_t count) const {
    using I32 = typename V::I32;
    alignas(64) int32_t found[kPiece];
    const int16_t* middle = table + (is_curve ? kCurveSamples / 2 : -INT16_MIN);
    if (is_curve) {
      LookUp(from, found, [middle](ptrdiff_t x) { return Load<V, int32_t>(middle + (x >> 7)); });
    } else {
      LookUp(from, found, [middle](ptrdiff_t x) { return middle[x]; });
    }
    const CodeWriter<V, int16_t> writer(codes);
    for (int32_t at = 0; at < count; at += 4 * V::kLanes) {
      I32 results[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        results[j] = Load<V>(found + at + j * V::kLanes);
        if (!is_curve) continue;
        // LookUpCurve, as the two samples times their shares of 128.
        const I32 share = LoadCodes<V>(from + at + j * V::kLanes) & 127;
        results[j] = V::DotPairs(I32{} + 64, results[j], share << 16 | (128 - share)) >> 7;
      }
      writer(results, to + at, std::min(count - at, 4 * V::kLanes));
    }
  }

  template <typename Entry>
  static OCTAVO_INLINE void LookUp(const int16_t* from, int32_t* found, const Entry& entry) {
    constexpr int kTogether = 16;
    for (const int32_t* end = found + kPiece; found != end; from += kTogether, found += kTogether) {
      OCTAVO_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        int32_t value = entry(from[i]);
        asm("" : "+r"(value));  // Or the compiler puts the loop on vectors, one lane at a time.
        found[i] = value;
      }
    }
  }

  void Run(const Frame& frame) const {
    const int64_t pieces = DivideUp(elements, kPiece);
    frame.ParallelFor(tasks, [&](int task) {
      for (int64_t at = pieces * task / tasks * kPiece; at < pieces * (task + 1) / tasks * kPiece;
           at += kPiece) {
        const int16_t* from = frame.Read<int16_t>(input) + at;
        int16_t* to = frame.Write<int16_t>(output) + at;
        if (at + kPiece <= elements) {
          RunPiece(from, to, kPiece);
          continue;
        }
        int16_t rest[kPiece] = {};
        std::copy_n(from, elements - at, rest);
        RunPiece(rest, to, static_cast<int32_t>(elements - at));
      }
    });
  }
};

template <typename V>
bool PrepareWideTable(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  if (input.type != DataType::kInt16 || node.output(0).type != DataType::kInt16 ||
      input.elements() < WideTableCall<V>::kPiece / 2)
    return false;
  const ops::QuantizedUnary unary = ops::ReadQuantizedUnary(node);
  const bool is_curve = unary.form == ops::UnaryForm::kCurve;
  return (is_curve || unary.form == ops::UnaryForm::kLookUp) &&
         context.Bind(WideTableCall<V>{input,
                                       node.output(0),
                                       input.elements(),
                                       reinterpret_cast<const int16_t*>(unary.table),
                                       is_curve,
                                       {0, unary.codes.range},
                                       TaskCount(input.elements(), context.threads())});
}

}  // namespace octavo::simd
