// Softmax and layer normalization, for rows of at least a vector.

#pragma once

#include <numbers>

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

// Visits a row in vectors. The last one overlaps the one before, so it is read first: the row may
// be rewritten in place.
template <typename V>
struct FloatRowOf {
  using F32 = typename V::F32;

  OCTAVO_INLINE FloatRowOf(const float* values, int32_t length)
      : row(values), last(length - V::kLanes), tail(Load<V, F32>(values + last)) {}

  // The sum of `term` over the row.
  template <typename Term>
  OCTAVO_INLINE float Sum(const Term& term) const {
    F32 sums{};
    int32_t at = 0;
    for (; at < last; at += V::kLanes) sums += term(Load<V, F32>(row + at));
    typename V::I32 lanes{};
    for (int lane = 0; lane < V::kLanes; ++lane) lanes[lane] = lane;
    sums += lanes >= at - last ? term(tail) : F32{};
    float parts[V::kLanes];
    std::memcpy(parts, &sums, sizeof(sums));
    OCTAVO_UNROLL
    for (int half = V::kLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
    }
    return parts[0];
  }

  // `function` takes a vector and its position.
  template <typename Function>
  OCTAVO_INLINE void Map(float* result, const Function& function) const {
    for (int32_t at = 0; at < last; at += V::kLanes)
      Store<V>(result + at, (typename V::I32)function(Load<V, F32>(row + at), at));
    Store<V>(result + last, (typename V::I32)function(tail, last));
  }

  const float* row;
  int32_t last;
  F32 tail;
};

// StrictMath::Exp, step for step, of values that are not above zero.
template <typename V>
OCTAVO_INLINE typename V::F32 StrictExponential(typename V::F32 values) {
  using Half = Vector<float, V::kBytes / 2>;
  using F64 = Vector<double, V::kBytes>;
  values = values < -300.0F ? typename V::F32{} - 300.0F : values;
  Half halves[2];
  std::memcpy(halves, &values, sizeof(values));
  OCTAVO_UNROLL
  for (Half& half : halves) {
    F64 x = __builtin_convertvector(half, F64);
    const auto power =
        __builtin_convertvector(x * std::numbers::log2e - 0.5, Vector<int32_t, V::kBytes / 2>);
    const F64 whole = __builtin_convertvector(power, F64);
    x -= whole * std::numbers::ln2;
    F64 sum = {};
    OCTAVO_UNROLL
    for (const double term : StrictMath::kExpTerms) sum = (sum + term) * x;
    // Adding 2^52 leaves the biased exponent in the lowest bits.
    const auto scale = (F64)((typename V::U64)(whole + (0x1p52 + 1023)) << 52);
    half = __builtin_convertvector((1 + sum) * scale, Half);
  }
  std::memcpy(&values, halves, sizeof(values));
  return values;
}

template <typename V>
struct FloatSoftmax {
  using F32 = typename V::F32;

  float beta;  // Above zero.
  bool strict;

  void operator()(std::span<const float> values, float* result) const {
    const auto length = static_cast<int32_t>(values.size());
    const FloatRowOf<V> row(values.data(), length);
    F32 peaks = row.tail;
    for (int32_t at = 0; at < row.last; at += V::kLanes) {
      const F32 next = Load<V, F32>(row.row + at);
      peaks = peaks < next ? next : peaks;
    }
    float peak = peaks[0];
    for (int lane = 1; lane < V::kLanes; ++lane) peak = std::max(peak, float{peaks[lane]});
    if (strict) {
      row.Map(result, [&](F32 x, int32_t) { return StrictExponential<V>((x - peak) * beta); });
      float sum = 0;
      for (int32_t i = 0; i < length; ++i) sum += result[i];
      for (int32_t i = 0; i < length; ++i) result[i] /= sum;
      return;
    }
    // A masked entry must come out as exactly zero, and never as a slow subnormal.
    row.Map(result, [&](F32 x, int32_t) {
      const F32 exponent = (x - peak) * beta;
      return exponent < -70 ? F32{} : Exponential<V>(exponent);
    });
    const FloatRowOf<V> powers(result, length);
    const float share = 1 / powers.Sum([](F32 x) { return x; });
    powers.Map(result, [&](F32 x, int32_t) { return x * share; });
  }
};

template <typename V>
struct FloatLayerNorm {
  using F32 = typename V::F32;

  Operand gains;
  Operand offsets;
  float epsilon;

  // The second pass corrects the first one's rounding, which matters when the mean is large.
  void operator()(const Frame& frame, std::span<const float> values, float* result) const {
    const FloatRowOf<V> row(values.data(), static_cast<int32_t>(values.size()));
    const auto count = static_cast<float>(values.size());
    const float rough = row.Sum([](F32 x) { return x; }) / count;
    const float rest = row.Sum([&](F32 x) { return x - rough; }) / count;
    const float variance =
        row.Sum([&](F32 x) { return (x - rough - rest) * (x - rough - rest); }) / count;
    const float inverse = 1 / std::sqrt(variance + epsilon);
    const float* gain = frame.Read<float>(gains);
    const float* offset = frame.Read<float>(offsets);
    row.Map(result, [&](F32 x, int32_t at) {
      return (x - rough - rest) * inverse * Load<V, F32>(gain + at) + Load<V, F32>(offset + at);
    });
  }
};

// Only looking the exponentials up is scalar.
template <typename V, typename Code>
struct ByteSoftmax {
  const int32_t* exponentials;

  void operator()(const Frame& frame, std::span<const Code> row, Code* result) const {
    using I32 = typename V::I32;
    constexpr int32_t kLowest = std::numeric_limits<Code>::min();
    const auto length = static_cast<int32_t>(row.size());
    Code peak = kLowest;
    for (const Code code : row) peak = std::max(peak, code);
    auto* __restrict powers = reinterpret_cast<int32_t*>(frame.scratch);

    for (int32_t i = 0; i < length; ++i) powers[i] = exponentials[peak - row[i]];
    int64_t sum = 0;
    for (int32_t i = 0; i < length; ++i) sum += (static_cast<uint32_t>(powers[i]) + 2048) >> 12;
    std::fill_n(powers + length, 4 * V::kLanes, 0);
    const Reciprocal reciprocal = ReciprocalOf(sum);
    const int shift = reciprocal.bits + 3;  // See SoftmaxShare.
    const CodeWriter<V, Code> writer({kLowest, {kLowest, kLowest + 255}});
    for (int32_t at = 0; at < length; at += 4 * V::kLanes) {
      I32 shares[4];
      OCTAVO_UNROLL
      for (int j = 0; j < 4; ++j) {
        const I32 share =
            MultiplyFractions<V>(Load<V>(powers + at + j * V::kLanes), I32{} + reciprocal.fraction);
        shares[j] = shift > 31 ? I32{} : ((share >> (shift - 1)) + 1) >> 1;
      }
      writer(shares, result + at, std::min(length - at, 4 * V::kLanes));
    }
  }
};

template <typename V>
bool PrepareSoftmax(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const float beta = node.get(ops::kBeta);
  if (input.shape.last() < 16) return false;
  if (input.type == DataType::kFloat32)
    return beta > 0 &&
           reference::BindRows<float, float>(context, FloatSoftmax<V>{beta, node.get(kStrict)});
  const auto table = node.get(ops::kExponentials);
  if (input.type == DataType::kInt16 || node.output(0).type != input.type ||
      std::ranges::min(table) < 0 || table[0] < 1 << 12)
    return false;
  context.RequestScratch(uint64_t{4} * (input.shape.last() + 4 * V::kLanes));
  return input.type == DataType::kInt8
             ? reference::BindRows<int8_t, int8_t>(context, ByteSoftmax<V, int8_t>{table.data()})
             : reference::BindRows<uint8_t, uint8_t>(context,
                                                     ByteSoftmax<V, uint8_t>{table.data()});
}

template <typename V>
bool PrepareLayerNorm(PrepareContext& context) {
  const NodeView& node = context.node();
  return node.input(0).type == DataType::kFloat32 && node.input(0).shape.last() >= V::kLanes &&
         !node.get(ops::kRms) &&
         reference::BindRows<float, float>(
             context, FloatLayerNorm<V>{node.input(ops::kNormGain), node.input(ops::kNormOffset),
                                        node.get(ops::kEpsilon)});
}

}  // namespace octavo::simd
