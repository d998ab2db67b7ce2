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
  // Input, forget, candidate and output.
  static OCTAVO_INLINE void OpenAll(Words* sums) {
    OCTAVO_UNROLL
    for (int gate = 0; gate < ops::kGateCount; ++gate)
      sums[gate] = gate == ops::kCandidate ? Candidate(sums[gate]) : Open(sums[gate]);
  }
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
  static OCTAVO_INLINE Words Negate(Words value) { return (Words)(-(typename V::U16)value); }

  // 2 / (1 + exp(-|x|)) of each. One value is a chain of dependent products that is longer than a
  // core looks ahead, so several go through the steps side by side. The operands of both shifts to
  // the right are never negative, so their halves go up.
  template <int kSeveral>
  static OCTAVO_INLINE void Squash(const Words* values, const int* integer_bits, Words* results) {
    Words quarters[kSeveral];
    Words exps[kSeveral];
    OCTAVO_UNROLL
    for (int i = 0; i < kSeveral; ++i) {
      const int bits = integer_bits[i];
      const Words value = values[i] > 0 ? Negate(values[i]) : values[i];
      const Words remainder = (value & All((1 << (13 - bits)) - 1)) - All(1 << (13 - bits));
      quarters[i] = Negate(value >> (13 - bits)) - 1;
      exps[i] = Pinned(remainder * All(1 << bits) + All(1 << 12));
    }
    OCTAVO_UNROLL
    for (Words& x : exps) {
      const Words x2 = V::MultiplyHalves(x, x);
      const Words tail = V::MultiplyHalves(
          ((V::MultiplyHalves(x2, x2) + 2) >> 2) + V::MultiplyHalves(x2, x), All(q15::kOneThird));
      const Words centre = All(q15::kExpMinusOneEighth);
      x = Pinned(Add(centre, V::MultiplyHalves(centre, x + ((tail + x2 + 1) >> 1))));
    }
    OCTAVO_UNROLL
    for (int bit = 0; bit < 6; ++bit) {
      OCTAVO_UNROLL
      for (int i = 0; i < kSeveral; ++i) {
        if (bit >= integer_bits[i] + 2) continue;
        exps[i] = Pinned((quarters[i] & All(1 << bit)) != 0
                             ? V::MultiplyHalves(exps[i], All(q15::ExpFactor(bit)))
                             : exps[i]);
      }
    }
    Words halves[kSeveral];
    OCTAVO_UNROLL
    for (int i = 0; i < kSeveral; ++i) {
      if (integer_bits[i] > 4) exps[i] = quarters[i] >= 64 ? Words{} : exps[i];
      halves[i] = (exps[i] >> 1) + All(1 << 14);
      results[i] =
          Pinned(All(q15::k48Over17) + V::MultiplyHalves(halves[i], All(q15::kMinus32Over17)));
    }
    OCTAVO_UNROLL
    for (int step = 0; step < 3 * kSeveral; ++step) {
      Words& estimate = results[step % kSeveral];
      const Words error = All(1 << 13) - V::MultiplyHalves(halves[step % kSeveral], estimate);
      estimate = Pinned(estimate + V::MultiplyHalves(estimate, error) * 4);
    }
  }
  static OCTAVO_INLINE Words Pinned(Words value) { return (Words)V::Opaque((I32)value); }

  static OCTAVO_INLINE Words ToTanh(Words value, Words squashed) {
    const Words upper = ShiftLeft(squashed - All(1 << 13), 2);
    return value > 0 ? upper : (value == 0 ? Words{} : -upper);
  }
  static OCTAVO_INLINE Words ToLogistic(Words value, Words squashed) {
    const Words upper = ShiftLeft(squashed, 1);
    return value > 0 ? upper : (value == 0 ? All(1 << 14) : Complement(upper));
  }

  static OCTAVO_INLINE Words Tanh(Words value, int integer_bits) {
    Words squashed;
    Squash<1>(&value, &++integer_bits, &squashed);
    return ToTanh(value, squashed);
  }
  OCTAVO_INLINE Words Open(Words sums) const {
    const Words value = ShiftLeft(sums, cell.gate_shift);
    const int bits = Cell::kGateBits;
    Words squashed;
    Squash<1>(&value, &bits, &squashed);
    return ToLogistic(value, squashed);
  }
  OCTAVO_INLINE Words Candidate(Words sums) const {
    return Tanh(ShiftLeft(sums, cell.gate_shift), Cell::kGateBits);
  }
  OCTAVO_INLINE void OpenAll(Words* sums) const {
    int bits[ops::kGateCount];
    Words squashed[ops::kGateCount];
    OCTAVO_UNROLL
    for (int gate = 0; gate < ops::kGateCount; ++gate) {
      sums[gate] = ShiftLeft(sums[gate], cell.gate_shift);
      bits[gate] = Cell::kGateBits + (gate == ops::kCandidate ? 1 : 0);
    }
    Squash<ops::kGateCount>(sums, bits, squashed);
    OCTAVO_UNROLL
    for (int gate = 0; gate < ops::kGateCount; ++gate) {
      sums[gate] = gate == ops::kCandidate ? ToTanh(sums[gate], squashed[gate])
                                           : ToLogistic(sums[gate], squashed[gate]);
    }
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
