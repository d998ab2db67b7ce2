// The elementwise steps of LSTM and GRU on vectors: runtime/fixed_point16.h and ops::QuantizedCell
// on int16 lanes, and their float twins.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

template <typename V>
struct FloatGates {
  using Cell = reference::FloatCell;
  using Words = typename V::F32;
  static constexpr int kCount = V::kLanes;

  const Cell& cell;

  static OCTAVO_INLINE Words Open(Words sums) { return Logistic<V>(sums); }
  static OCTAVO_INLINE Words Candidate(Words sums) { return Tanh<V>(sums); }
  static OCTAVO_INLINE Words Complement(Words gate) { return 1 - gate; }
  static OCTAVO_INLINE Words AddGated(Words sums, Words gate, Words values) {
    return sums + gate * values;
  }
  OCTAVO_INLINE Words NewCell(Words input, Words forget, Words candidate, Words state) const {
    return V::ClampFloats(forget * state + input * candidate, Words{} - cell.cell_clip,
                          Words{} + cell.cell_clip);
  }
  // Each writes a whole vector.
  static OCTAVO_INLINE void Hidden(Words gate, Words state, bool /*projected*/, void* to) {
    Store<V>(to, (typename V::I32)(gate * Tanh<V>(state)));
  }
  static OCTAVO_INLINE void FromState(Words state, float* to) {
    Store<V>(to, (typename V::I32)state);
  }
  static OCTAVO_INLINE void Reset(Words gate, const float* hidden, float* to) {
    FromState(gate * Load<V, Words>(hidden), to);
  }
};

template <typename V, typename Code>
struct IntegerGates {
  using Cell = reference::IntegerCell<Code>;
  using Words = typename V::I16;
  using I32 = typename V::I32;
  static constexpr int kCount = 2 * V::kLanes;

  const Cell& cell;

  static OCTAVO_INLINE Words All(int32_t value) { return Words{} + static_cast<int16_t>(value); }
  static OCTAVO_INLINE Words Add(Words a, Words b) { return (Words)V::AddHalves((I32)a, (I32)b); }
  static OCTAVO_INLINE Words ShiftLeft(Words value, int shift) {
    for (int i = 0; i < shift; ++i) value = Add(value, value);
    return value;
  }
  // Wraps around, which a signed difference may not.
  static OCTAVO_INLINE Words Negate(Words value) {
    return (Words)(-(Vector<uint16_t, V::kBytes>)value);
  }

  // The operands of both shifts to the right are never negative, so their halves go up.
  static OCTAVO_INLINE Words ExpOfNegative(Words value, int integer_bits) {
    const Words remainder =
        (value & All((1 << (13 - integer_bits)) - 1)) - All(1 << (13 - integer_bits));
    const Words quarters = Negate(value >> (13 - integer_bits)) - 1;
    const Words x = remainder * All(1 << integer_bits) + All(1 << 12);
    const Words x2 = V::MultiplyHalves(x, x);
    const Words tail = V::MultiplyHalves(
        ((V::MultiplyHalves(x2, x2) + 2) >> 2) + V::MultiplyHalves(x2, x), All(q15::kOneThird));
    Words result = Add(All(q15::kExpMinusOneEighth),
                       V::MultiplyHalves(All(q15::kExpMinusOneEighth), x + ((tail + x2 + 1) >> 1)));
    OCTAVO_UNROLL
    for (int bit = 0; bit < 6; ++bit) {
      if (bit < integer_bits + 2)
        result = (quarters & All(1 << bit)) != 0
                     ? V::MultiplyHalves(result, All(q15::ExpFactor(bit)))
                     : result;
    }
    return integer_bits > 4 ? (quarters >= 64 ? Words{} : result) : result;
  }

  static OCTAVO_INLINE Words TwoOverOnePlus(Words value) {
    const Words half = (value >> 1) + All(1 << 14);
    Words estimate = All(q15::k48Over17) + V::MultiplyHalves(half, All(q15::kMinus32Over17));
    OCTAVO_UNROLL
    for (int step = 0; step < 3; ++step)
      estimate += V::MultiplyHalves(estimate, All(1 << 13) - V::MultiplyHalves(half, estimate)) * 4;
    return estimate;
  }

  static OCTAVO_INLINE Words NotAboveZero(Words value) { return value > 0 ? Negate(value) : value; }

  static OCTAVO_INLINE Words Tanh(Words value, int integer_bits) {
    const Words upper = ShiftLeft(
        TwoOverOnePlus(ExpOfNegative(NotAboveZero(value), integer_bits + 1)) - All(1 << 13), 2);
    return value > 0 ? upper : (value == 0 ? Words{} : -upper);
  }

  OCTAVO_INLINE Words Open(Words sums) const {
    const Words value = ShiftLeft(sums, cell.gate_shift);
    const Words upper =
        ShiftLeft(TwoOverOnePlus(ExpOfNegative(NotAboveZero(value), Cell::kGateBits)), 1);
    return value > 0 ? upper : (value == 0 ? All(1 << 14) : Complement(upper));
  }
  OCTAVO_INLINE Words Candidate(Words sums) const {
    return Tanh(ShiftLeft(sums, cell.gate_shift), Cell::kGateBits);
  }
  static OCTAVO_INLINE Words Complement(Words gate) { return All(q15::kOne) - gate; }
  static OCTAVO_INLINE Words AddGated(Words sums, Words gate, Words values) {
    return Add(sums, V::MultiplyHalves(gate, values));
  }

  // The 32-bit products of the low or the high words of each 128 bits, which packing puts back in
  // order.
  static OCTAVO_INLINE I32 Products(Words a, Words b, int half) {
    return half == 0
               ? V::DotPairs(I32{}, V::ZipLowHalves((I32)a, I32{}), V::ZipLowHalves((I32)b, I32{}))
               : V::DotPairs(I32{}, V::ZipHighHalves((I32)a, I32{}),
                             V::ZipHighHalves((I32)b, I32{}));
  }
  static OCTAVO_INLINE I32 ShiftRight(I32 product, int shift) {
    return (product + (1 << (shift - 1)) + (product >> 31)) >> shift;
  }

  OCTAVO_INLINE Words NewCell(Words input, Words forget, Words candidate, Words state) const {
    I32 sums[2];
    OCTAVO_UNROLL
    for (int half = 0; half < 2; ++half) {
      sums[half] = ShiftRight(Products(forget, state, half), 15) +
                   ShiftRight(Products(input, candidate, half), 15 + cell.cell_bits);
    }
    const I32 packed = V::PackWords(sums[0], sums[1]);
    return (Words)(cell.cell_limit == 0
                       ? packed
                       : ClampAs<V>(packed, All(-cell.cell_limit), All(cell.cell_limit)));
  }

  OCTAVO_INLINE Words Scaled(Words a, Words b) const {
    const VectorMultiplier<V> rescale(cell.hidden);
    return (Words)V::PackWords(rescale(Products(a, b, 0)), rescale(Products(a, b, 1)));
  }
  static OCTAVO_INLINE void Write(Words values, int32_t zero_point, bool wide, void* to) {
    if (wide) return Store<V>(to, (I32)values);
    const I32 codes = (I32)Add(values, All(zero_point));
    Store<V>(to, V::OrderHalves(V::PackHalves(codes, codes)));
  }

  // Each may write a whole vector. The value for a projection has the width that `cell` says.
  OCTAVO_INLINE void Hidden(Words gate, Words state, bool projected, void* to) const {
    Write(Scaled(gate, Tanh(state, cell.cell_bits)),
          projected ? -cell.hidden_zero_point : cell.output.zero_point,
          projected ? cell.wide_hidden : sizeof(Code) == 2, to);
  }
  OCTAVO_INLINE void FromState(Words state, Code* to) const {
    Write(Scaled(state, All(1)), cell.output.zero_point, sizeof(Code) == 2, to);
  }
  OCTAVO_INLINE void Reset(Words gate, const Code* hidden, Code* to) const {
    const auto codes =
        (Words)V::OrderHalves(V::PackWords(LoadCodes<V>(hidden), LoadCodes<V>(hidden + V::kLanes)));
    Write(V::MultiplyHalves(gate, codes - All(cell.output.zero_point)), cell.output.zero_point,
          sizeof(Code) == 2, to);
  }
};

}  // namespace octavo::simd
