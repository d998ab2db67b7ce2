// Addition, subtraction and multiplication of two broadcast operands.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

// `Row` does one row: Run(a, a's step, b, b's step, result, length).
template <typename V, typename T, typename Row>
struct BinaryCall {
  static constexpr int32_t kLongRow = 2048;

  Operand left;
  Operand right;
  Operand output;
  ops::Broadcast broadcast;
  int tasks;
  Row row;

  // One operand is one short row, again and again. Short rows would be mostly overhead, so the row
  // is written out several times over, in whole blocks if it can be.
  void RunRepeating(const Frame& frame, int task, bool left_repeats) const {
    const int32_t period = broadcast.row_length();
    const int32_t whole = std::lcm(period, 4 * V::kLanes);
    const int32_t unit = whole <= kLongRow ? whole : period;
    const int32_t total = period * broadcast.rows();
    const int32_t length = std::min(kLongRow / unit * unit, total);
    T repeated[kLongRow];
    for (int32_t at = 0; at < length; at += period)
      std::copy_n(frame.Read<T>(left_repeats ? left : right), period, repeated + at);
    const T* other = frame.Read<T>(left_repeats ? right : left);
    const int64_t pieces = DivideUp(total, length);
    for (int64_t at = pieces * task / tasks * length; at < pieces * (task + 1) / tasks * length;
         at += length) {
      row.Run(left_repeats ? repeated : other + at, 1, left_repeats ? other + at : repeated, 1,
              frame.Write<T>(output) + at,
              static_cast<int32_t>(std::min<int64_t>(length, total - at)));
    }
  }

  void RunPart(const Frame& frame, int task) const {
    const int64_t length = broadcast.row_length();
    if (broadcast.rows() >= 8 && 2 * length <= kLongRow && broadcast.left_step() == 1 &&
        broadcast.right_step() == 1) {
      const auto [left_end, right_end] = broadcast.RowStart(broadcast.rows() - 1);
      if (left_end == 0 || right_end == 0) return RunRepeating(frame, task, left_end == 0);
    }
    const int64_t total = length * broadcast.rows();
    const auto boundary = [&](int64_t part) {
      return part == tasks ? total : total * part / tasks / 64 * 64;
    };
    for (int64_t at = boundary(task), end = boundary(task + 1); at < end;) {
      const auto start = broadcast.RowStart(static_cast<int32_t>(at / length));
      const int64_t within = at % length;
      const auto count = static_cast<int32_t>(std::min(length - within, end - at));
      row.Run(frame.Read<T>(left) + start.left + within * broadcast.left_step(),
              broadcast.left_step(),
              frame.Read<T>(right) + start.right + within * broadcast.right_step(),
              broadcast.right_step(), frame.Write<T>(output) + at, count);
      at += count;
    }
  }
  void Run(const Frame& frame) const {
    frame.ParallelFor(tasks, [&](int task) { RunPart(frame, task); });
  }
};

template <typename V, ops::BinaryKind kKind>
struct FloatRow {
  ops::RealRange clamp;

  void Run(const float* a, int32_t a_step, const float* b, int32_t b_step, float* result,
           int32_t length) const {
    using F32 = typename V::F32;
    const BlockReader<V, float> left(a, a_step, length);
    const BlockReader<V, float> right(b, b_step, length);
    const F32 low = F32{} + clamp.min;
    const F32 high = F32{} + clamp.max;
    for (int32_t at = 0; at < length; at += 4 * V::kLanes) {
      OCTAVO_UNROLL
      for (int j = 0; j < 4 * V::kLanes; j += V::kLanes) {
        const F32 x = Load<V, F32>(left[at] + j);
        const F32 y = Load<V, F32>(right[at] + j);
        F32 value = x + y;
        if constexpr (kKind == ops::BinaryKind::kSub) value = x - y;
        if constexpr (kKind == ops::BinaryKind::kMul) value = x * y;
        if constexpr (kKind == ops::BinaryKind::kDiv) value = x / y;
        if constexpr (kKind == ops::BinaryKind::kPrelu) value = x < 0 ? x * y : x;
        if constexpr (kKind == ops::BinaryKind::kSquaredDifference) value = (x - y) * (x - y);
        if constexpr (kKind == ops::BinaryKind::kMaximum) value = x < y ? y : x;
        if constexpr (kKind == ops::BinaryKind::kMinimum) value = y < x ? y : x;
        if (at + j >= length) break;
        StoreUpTo<V>(reinterpret_cast<std::byte*>(result + at + j),
                     (typename V::I32)V::ClampFloats(value, low, high),
                     4 * std::min(length - at - j, V::kLanes));
      }
    }
  }
};

// An 8-bit sum as one rounding of a * A + b * B, with `bits` of fraction. That lies within
// `margin` of the value that the reference rounds last, so the two agree unless it is that near to
// a tie. About one block in a hundred has such an element, and is done again the long way.
struct LinearSum {
  int32_t high_weights = 0;  // Pairs of int16: the bits of A and B from the 8th up,
  int32_t low_weights = 0;   // and those below.
  int32_t offset = 0;        // The zero points, one half, and the margin.
  int32_t margin = 0;        // A power of two; 0 if there is no such form.
  int bits = 0;

  template <typename V, typename Code>
  static LinearSum For(const ops::QuantizedBinary& binary) {
    if (sizeof(Code) != 1 ||
        (binary.kind != ops::BinaryKind::kAdd && binary.kind != ops::BinaryKind::kSub))
      return {};
    for (int bits = 21; bits >= 18; --bits) {  // Each bit less doubles the share of near ties.
      if (const LinearSum sum = WithBits<V, Code>(binary, bits); sum.margin != 0) return sum;
    }
    return {};
  }

  template <typename V, typename Code>
  static LinearSum WithBits(const ops::QuantizedBinary& binary, int bits) {
    const double unit = std::ldexp(binary.result.real(), bits);
    const double a = std::ldexp(binary.left.multiplier.real(), binary.left.headroom) * unit;
    const double b = std::ldexp(binary.right.multiplier.real(), binary.right.headroom) * unit *
                     (binary.kind == ops::BinaryKind::kSub ? -1 : 1);
    // The rounding of a and b, times a signed code, and that of the offset; one step of the common
    // scale for each operand's two roundings; and half a step of the result's first rounding.
    const double error = 128 * (std::abs(a - std::round(a)) + std::abs(b - std::round(b))) + 1 +
                         2 * unit + std::ldexp(1, bits + binary.result.shift);
    if ((a + std::abs(b)) * 255 > 0x1p31 - 0x1p24 || error > 1024) return {};
    const auto pair = [](int32_t first, int32_t second) {
      return static_cast<int32_t>((first & 0xFFFF) | static_cast<uint32_t>(second) << 16);
    };
    const auto first = static_cast<int32_t>(std::round(a));
    const auto second = static_cast<int32_t>(std::round(b));
    const auto margin = static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(error) + 1));
    const int32_t to_signed = std::is_signed_v<Code> ? 0 : 128;
    const auto zeros = static_cast<int32_t>(a * (binary.left.zero_point - to_signed) +
                                            b * (binary.right.zero_point - to_signed));
    return {pair(first >> 8, second >> 8), pair(first & 0xFF, second & 0xFF),
            (1 << (bits - 1)) + margin - zeros, margin, bits};
  }
};

template <typename V, typename Code>
struct QuantizedRow {
  using I32 = typename V::I32;

  ops::QuantizedBinary binary;
  LinearSum linear;

  static bool Fits(const ops::QuantizedBinary& binary) {
    const int bits =
        8 * sizeof(Code) +
        (binary.left.zero_point == 0 && binary.right.zero_point == 0 && sizeof(Code) == 2 ? -1 : 0);
    if (!CodeWriter<V, Code>::Fits(binary.codes)) return false;
    const bool product_fits =
        VectorMultiplier<V>::Fits(binary.result, 2 * bits + (sizeof(Code) == 2 ? 1 : 0));
    const auto operand_fits = [&](const ops::OperandScaling& operand) {
      return VectorMultiplier<V>::Fits(operand.multiplier, bits + operand.headroom + 1);
    };
    switch (binary.kind) {
      case ops::BinaryKind::kAdd:
      case ops::BinaryKind::kSub: break;
      case ops::BinaryKind::kMul: return product_fits;
      case ops::BinaryKind::kPrelu: return product_fits && operand_fits(binary.left);
      case ops::BinaryKind::kMaximum:
      case ops::BinaryKind::kMinimum: return true;
      case ops::BinaryKind::kSquaredDifference: {
        using Limits = std::numeric_limits<Code>;
        const int64_t reach =
            std::max(int64_t{binary.left(Limits::max())} - binary.right(Limits::min()),
                     int64_t{binary.right(Limits::max())} - binary.left(Limits::min()));
        return operand_fits(binary.left) && operand_fits(binary.right) && reach < 1 << 15 &&
               VectorMultiplier<V>::Fits(binary.result, BitLength(reach * reach));
      }
      default: return false;
    }
    const int scaled_bits =
        bits + binary.left.headroom +
        std::max({binary.left.multiplier.shift, binary.right.multiplier.shift, 0});
    return binary.left.multiplier.fraction >= 0 && binary.right.multiplier.fraction >= 0 &&
           (binary.left.multiplier.fraction < INT32_MAX || scaled_bits < 30) &&
           VectorMultiplier<V>::Fits(binary.result, scaled_bits + 1);
  }

  template <typename Combine>
  OCTAVO_INLINE void Map(const BlockReader<V, Code>& a, const BlockReader<V, Code>& b, Code* result,
                         int32_t begin, int32_t end, const Combine& combine) const {
    const CodeWriter<V, Code> writer(binary.codes);
    const int32_t a_zero = binary.left.zero_point;
    const int32_t b_zero = binary.right.zero_point;
    for (int32_t at = begin; at < end; at += 4 * V::kLanes) {
      I32 values[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        values[j] = combine(LoadCodes<V>(a[at] + j * V::kLanes) - a_zero,
                            LoadCodes<V>(b[at] + j * V::kLanes) - b_zero);
      }
      writer(values, result + at, std::min(end - at, 4 * V::kLanes));
    }
  }

  // QuantizedBinary's own steps, on vectors.
  template <ops::BinaryKind kKind>
  struct Steps {
    OCTAVO_INLINE explicit Steps(const ops::QuantizedBinary& of)
        : left(of.left.multiplier, of.left.headroom),
          right(of.right.multiplier, of.right.headroom),
          last(of.result) {}

    OCTAVO_INLINE I32 operator()(I32 x, I32 y) const {
      using enum ops::BinaryKind;
      if constexpr (kKind == kAdd) return last(left(x) + right(y));
      if constexpr (kKind == kSub) return last(left(x) - right(y));
      if constexpr (kKind == kMul) return last(x * y);
      if constexpr (kKind == kPrelu) return x < 0 ? last(x * y) : left(x);
      if constexpr (kKind == kMaximum) return x < y ? y : x;
      if constexpr (kKind == kMinimum) return y < x ? y : x;
      const I32 difference = left(x) - right(y);
      return last(difference * difference);
    }

    VectorMultiplier<V> left;
    VectorMultiplier<V> right;
    VectorMultiplier<V> last;
  };

  // The same for an int16 sum, in two thirds of the instructions. With 15 bits of headroom, an
  // operand's product is (x * fraction + 2^15) / 2^16, which two products of 32 bits give. And no
  // value is near enough to overflow to need ShiftRightRounding.
  struct WideSum {
    static bool Suits(const ops::QuantizedBinary& of) {
      const auto shifts_right = [](Multiplier by) { return by.shift <= 0 && by.shift > -30; };
      return sizeof(Code) == 2 && of.kind == ops::BinaryKind::kAdd && of.left.headroom == 15 &&
             of.right.headroom == 15 && of.left.zero_point == 0 && of.right.zero_point == 0 &&
             shifts_right(of.left.multiplier) && shifts_right(of.right.multiplier) &&
             shifts_right(of.result);
    }

    static OCTAVO_INLINE I32 ShiftRight(I32 value, Multiplier by) {
      if (by.shift == 0) return value;
      return (value + (1 << (-by.shift - 1)) + (value >> 31)) >> -by.shift;
    }
    static OCTAVO_INLINE I32 Operand(I32 x, Multiplier by) {
      return ShiftRight(x * (by.fraction >> 16) + ((x * (by.fraction & 0xFFFF) + (1 << 15)) >> 16),
                        by);
    }
    OCTAVO_INLINE I32 operator()(I32 x, I32 y) const {
      return ShiftRight(
          MultiplyFractions<V>(Operand(x, left) + Operand(y, right), I32{} + last.fraction), last);
    }

    Multiplier left;
    Multiplier right;
    Multiplier last;
  };

  // An 8-bit product, in two thirds of the instructions. Doubled, it still fits a word, and the
  // upper word of that times the fraction is the first rounding. The second one's half rides along
  // in the same sum. That takes one off below zero, for which the product's sign serves as well.
  struct ByteProduct {
    static bool Suits(const ops::QuantizedBinary& of) {
      return sizeof(Code) == 1 && of.kind == ops::BinaryKind::kMul && of.result.shift < 0;
    }

    OCTAVO_INLINE I32 operator()(I32 x, I32 y) const {
      const I32 product = x * (y + y);
      const I32 fraction = I32{} + by.fraction;
      const uint64_t halves = uint64_t{1} << 31 | uint64_t{1} << (31 - by.shift);
      const I32 upper =
          V::HighWords(V::MultiplyEvenSigned(product, fraction) + halves,
                       V::MultiplyEvenSigned(V::OddToEven(product), fraction) + halves);
      return (upper + (product >> 31)) >> (I32{} - by.shift);
    }

    Multiplier by;
  };

  [[gnu::noinline]] void Exact(const BlockReader<V, Code>& a, const BlockReader<V, Code>& b,
                               Code* result, int32_t begin, int32_t end) const {
    using enum ops::BinaryKind;
    if (WideSum::Suits(binary))
      return Map(a, b, result, begin, end,
                 WideSum{binary.left.multiplier, binary.right.multiplier, binary.result});
    if (ByteProduct::Suits(binary))
      return Map(a, b, result, begin, end, ByteProduct{binary.result});
    switch (binary.kind) {
      case kAdd: return Map(a, b, result, begin, end, Steps<kAdd>(binary));
      case kSub: return Map(a, b, result, begin, end, Steps<kSub>(binary));
      case kMul: return Map(a, b, result, begin, end, Steps<kMul>(binary));
      case kPrelu: return Map(a, b, result, begin, end, Steps<kPrelu>(binary));
      case kMaximum: return Map(a, b, result, begin, end, Steps<kMaximum>(binary));
      case kMinimum: return Map(a, b, result, begin, end, Steps<kMinimum>(binary));
      default: return Map(a, b, result, begin, end, Steps<kSquaredDifference>(binary));
    }
  }

  void Run(const Code* a, int32_t a_step, const Code* b, int32_t b_step, Code* result,
           int32_t length) const {
    constexpr int kBlock = 4 * V::kLanes;
    const BlockReader<V, Code> left(a, a_step, length);
    const BlockReader<V, Code> right(b, b_step, length);
    if (linear.margin == 0) return Exact(left, right, result, 0, length);
    const CodeWriter<V, Code> writer(binary.codes);
    const LinearSum sum = linear;
    for (int32_t at = 0; at < length; at += kBlock) {
      const int count = std::min(length - at, kBlock);
      if constexpr (sizeof(Code) == 1) {
        constexpr auto kFlip = static_cast<int32_t>(std::is_signed_v<Code> ? 0 : 0x80808080);
        const I32 x = Load<V>(left[at]) ^ kFlip;
        const I32 y = Load<V>(right[at]) ^ kFlip;
        const I32 low = V::ZipLowBytes(x, y);
        const I32 high = V::ZipHighBytes(x, y);
        // Pairs of int16, each a signed code times 256.
        I32 values[] = {V::ZipLowBytes(I32{}, low), V::ZipHighBytes(I32{}, low),
                        V::ZipLowBytes(I32{}, high), V::ZipHighBytes(I32{}, high)};
        I32 nearest = I32{} + INT32_MAX;
        OCTAVO_UNROLL
        for (I32& value : values) {
          value = V::DotPairs(V::DotPairs(I32{} + sum.offset, value, I32{} + sum.high_weights),
                              (I32)((typename V::I16)value >> 8), I32{} + sum.low_weights);
          const I32 distance = value & ((1 << sum.bits) - 2 * sum.margin);
          nearest = distance < nearest ? distance : nearest;
          value >>= sum.bits;
        }
        if (!V::AnyZero(nearest)) {
          StoreUpTo<V>(reinterpret_cast<std::byte*>(result + at),
                       writer.epilogue.ToBytes(values[0], values[1], values[2], values[3]), count);
          continue;
        }
      }
      Exact(left, right, result, at, at + count);
    }
  }
};

template <typename V, typename T, typename Row>
bool BindBinary(PrepareContext& context, const Row& row) {
  const NodeView& node = context.node();
  const TensorView output = node.output(0);
  return context.Bind(
      BinaryCall<V, T, Row>{node.input(0),
                            node.input(ops::kRight),
                            output,
                            {node.input(0).shape, node.input(ops::kRight).shape},
                            TaskCount(static_cast<int64_t>(output.bytes()) / 2, context.threads()),
                            row});
}

template <typename V, ops::BinaryKind... kKinds>
bool BindFloatBinary(PrepareContext& context) {
  const NodeView& node = context.node();
  return ((ops::BinaryKindOf(node) == kKinds &&
           BindBinary<V, float>(context, FloatRow<V, kKinds>{ops::ReadClamp(node)})) ||
          ...);
}

template <typename V>
bool PrepareBinary(PrepareContext& context) {
  using ops::BinaryKind;
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  if (input.type == DataType::kFloat32) {
    using enum BinaryKind;
    return BindFloatBinary<V, kAdd, kSub, kMul, kDiv, kPrelu, kSquaredDifference, kMaximum,
                           kMinimum>(context);
  }
  if (!input.is_quantized() || node.output(0).type != input.type) return false;
  const ops::QuantizedBinary binary = ops::ReadQuantizedBinary(node);
  return VisitCodeType(input.type, [&]<typename Code>(Code) {
    return QuantizedRow<V, Code>::Fits(binary) &&
           BindBinary<V, Code>(context,
                               QuantizedRow<V, Code>{binary, LinearSum::For<V, Code>(binary)});
  });
}

}  // namespace octavo::simd
