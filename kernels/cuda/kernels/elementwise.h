// Functions of single elements. Their arithmetic is the runtime's.

#pragma once

#include <cmath>

#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/kernels/groups.h"
#include "runtime/ops/fake_quant.h"

namespace octavo::cuda {

OCTAVO_DEVICE Chunk FetchOperand(const Binary::Operand& operand, uint32_t offset) {
  const Elements from = operand.elements;
  if (!operand.repeats) return FetchGroup(from, static_cast<int32_t>(offset / kGroup));
  if (from.type == DataType::kInt16) return {{static_cast<const uint16_t*>(from.data)[offset]}};
  return {{static_cast<const uint8_t*>(from.data)[offset]}};
}

OCTAVO_DEVICE CodeGroup<> UnpackOperand(const Binary::Operand& operand, Chunk chunk,
                                        int32_t zero_point) {
  if (operand.repeats) {
    const uint32_t word = SpreadCode(operand.elements.type, chunk.words[0]);
    chunk = {{word, word, word, word}};
  }
  return UnpackGroup(operand.elements.type, chunk, zero_point);
}

OCTAVO_DEVICE void CombineGroups(const Binary& kernel, Chunk left, Chunk right, int32_t group) {
  using Kind = ops::BinaryKind;
  const ops::QuantizedBinary& function = kernel.function;
  const Binary::Rescales folded = kernel.folded;
  const CodeGroup xs = UnpackOperand(kernel.left, left, function.left.zero_point);
  const CodeGroup ys = UnpackOperand(kernel.right, right, function.right.zero_point);
  CodeGroup<> results;
  const auto for_each = [&](const auto& combine) {
    OCTAVO_UNROLL
    for (int i = 0; i < kGroup; ++i) results.codes[i] = combine(xs.codes[i], ys.codes[i]);
  };
  if (function.kind == Kind::kAdd || function.kind == Kind::kSub) {
    const int32_t sign = function.kind == Kind::kAdd ? 1 : -1;
    for_each([&](int32_t x, int32_t y) {
      return folded.result(folded.left(x) + sign * folded.right(y));
    });
  } else if (function.kind == Kind::kMul) {
    for_each([&](int32_t x, int32_t y) { return folded.result(x * y); });
  } else if (function.kind == Kind::kPrelu) {
    for_each([&](int32_t x, int32_t y) { return x < 0 ? folded.result(x * y) : folded.left(x); });
  } else {
    const bool larger = function.kind == Kind::kMaximum;
    for_each([&](int32_t x, int32_t y) { return (x > y) == larger ? x : y; });
  }
  StoreGroup(kernel.output, group,
             [&](int i) { return ToShortCode(results.codes[i], function.codes); });
}

OCTAVO_DEVICE void Compute(const Binary& kernel, int32_t thread) {
  const int32_t i = kernel.FirstElement(thread);
  const int32_t left = OffsetAt(kernel.left.offsets, i);
  const int32_t right = OffsetAt(kernel.right.offsets, i);
  if (thread < kernel.groups) {
    return CombineGroups(kernel, FetchOperand(kernel.left, left), FetchOperand(kernel.right, right),
                         thread);
  }
  Store(kernel.output, i,
        kernel.function(Load(kernel.left.elements, left), Load(kernel.right.elements, right)));
}

OCTAVO_DEVICE void Compute(const Unary& kernel, int32_t thread) {
  if (thread >= kernel.groups) {
    const int32_t i = kernel.FirstElement(thread);
    return Store(kernel.output, i, kernel.function(Load(kernel.input, i)));
  }
  if (kernel.function.form == ops::UnaryForm::kSlopes) {
    const CodeGroup group = LoadGroup(kernel.input, thread, kernel.function.input_zero_point);
    return StoreGroup(kernel.output, thread, [&](int i) {
      // Zero rescales to zero, so only one of the terms counts.
      const int32_t value = kernel.slopes[0](std::min(group.codes[i], 0)) +
                            kernel.slopes[1](std::max(group.codes[i], 0));
      return ToShortCode(value, kernel.function.codes);
    });
  }
  // The words rotate, since an index that varied would put them in local memory.
  Chunk chunk = static_cast<const Chunk*>(kernel.input.data)[thread];
  OCTAVO_ROLLED
  for (int i = 0; i < 4; ++i) {
    const uint32_t results =
        JoinHalves(kernel.function(static_cast<int16_t>(chunk.words[0])),
                   kernel.function(static_cast<int16_t>(chunk.words[0] >> 16)));
    chunk = {{chunk.words[1], chunk.words[2], chunk.words[3], results}};
  }
  static_cast<Chunk*>(kernel.output.data)[thread] = chunk;
}

OCTAVO_DEVICE void Compute(const Requantize& kernel, int32_t thread) {
  if (thread >= kernel.groups) {
    const int32_t i = kernel.FirstElement(thread);
    const int32_t value = SaturateToInt32(int64_t{Load(kernel.input, i)} - kernel.zero_point);
    return Store(kernel.output, i, kernel.codes.ToCode(Rescale(value, kernel.multiplier)));
  }
  const CodeGroup group = LoadGroup(kernel.input, thread, kernel.zero_point);
  StoreGroup(kernel.output, thread,
             [&](int i) { return ToShortCode(kernel.folded(group.codes[i]), kernel.codes); });
}

// QuantizeValue without 64-bit integers. Rounding keeps order and leaves integers alone, so the
// clamp may come first. A sum with 1.5 * 2^23 has no fraction bits, and so rounds to even. A sum
// with the float just below a half reaches the next integer exactly when the fraction is a half or
// more.
OCTAVO_DEVICE int32_t QuantizeInFloats(const Quantize& kernel, float value) {
  const OutputCodes& codes = kernel.codes;
  const float steps =
      fminf(fmaxf(value / kernel.scale, static_cast<float>(codes.range.min - codes.zero_point)),
            static_cast<float>(codes.range.max - codes.zero_point));
  const float rounded = kernel.ties == Ties::kToEven ? steps + 0x1.8p23F - 0x1.8p23F
                                                     : steps + copysignf(0x1.fffffep-2F, steps);
  return static_cast<int32_t>(rounded) + codes.zero_point;
}

OCTAVO_DEVICE void Compute(const Quantize& kernel, int32_t thread) {
  if (thread >= kernel.groups) {
    const int32_t i = kernel.FirstElement(thread);
    return Store(kernel.output, i,
                 QuantizeValue(kernel.input[i], kernel.scale, kernel.codes, kernel.ties));
  }
  const FourFloats* input = reinterpret_cast<const FourFloats*>(kernel.input) + 2 * thread;
  const FourFloats reals[] = {input[0], input[1]};
  StoreGroup(kernel.output, thread,
             [&](int i) { return QuantizeInFloats(kernel, reals[i / 4].values[i % 4]); });
}

template <typename Kernel>
OCTAVO_DEVICE int32_t ChannelOf(const Kernel& kernel, int32_t element) {
  return kernel.channels.Divide(kernel.run_length.Quotient(element)).remainder;
}

OCTAVO_DEVICE void Compute(const Dequantize& kernel, int32_t thread) {
  const int32_t first = kernel.FirstElement(thread);
  const int32_t channel = ChannelOf(kernel, first);
  const float scale = kernel.scales[channel];
  const int32_t zero_point = kernel.zero_points[kernel.zero_point_each ? channel : 0];
  if (thread >= kernel.groups) {
    kernel.output[first] = DequantizeValue(Load(kernel.input, first), scale, zero_point);
    return;
  }
  const CodeGroup group = LoadGroup<Dequantize::kSize>(kernel.input, thread, zero_point);
  FourFloats reals;
  OCTAVO_UNROLL
  for (int i = 0; i < Dequantize::kSize; ++i)
    reals.values[i] = DequantizeValue(group.codes[i], scale, 0);
  reinterpret_cast<FourFloats*>(kernel.output)[thread] = reals;
}

OCTAVO_DEVICE void Compute(const FakeQuant& kernel, int32_t i) {
  const int32_t channel = ChannelOf(kernel, i);
  const float low = kernel.lows[channel];
  const float high = kernel.highs[channel];
  const bool valid = ops::NudgedRange::Accepts(low, high);
  if (!valid) *kernel.fault.word = kernel.fault.node;
  kernel.output[i] = valid ? ops::NudgedRange(low, high, kernel.steps)(kernel.input[i]) : 0;
}

}  // namespace octavo::cuda
