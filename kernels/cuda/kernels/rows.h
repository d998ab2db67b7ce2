// Kernels whose threads share a result. Integer sums are exact, so their order changes nothing.

#pragma once

#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

OCTAVO_DEVICE void Run(const Reduce& kernel) {
  using Kind = Reduce::Kind;
  const int64_t index = GlobalIndex() / kernel.lanes;
  if (index >= kernel.kept.size()) return;
  const int lane = ThreadIndex() % kernel.lanes;
  const int32_t first = kernel.kept[static_cast<int32_t>(index)];
  const int32_t sign = kernel.kind == Kind::kMin || kernel.kind == Kind::kArgMin ? -1 : 1;
  int64_t sum = 0;
  int64_t best = INT64_MIN;  // The code, and below it a rank that puts the earliest first.
  for (int64_t i = lane; i < kernel.reduced.size(); i += kernel.lanes) {
    const int32_t code = Load(kernel.input, first + kernel.reduced[static_cast<int32_t>(i)]);
    const int64_t key = (int64_t{sign * code} << 32) + (INT32_MAX - i);
    sum += code - kernel.zero_point;
    best = key > best ? key : best;
  }
  int64_t result = 0;
  if (kernel.kind == Kind::kSum) {
    sum = SumOverLanes(sum, kernel.lanes);
    result = kernel.codes.ToCode(RescaleLong(sum << kernel.headroom, kernel.multiplier));
  } else {
    best = MaxOverLanes(best, kernel.lanes);
    const bool wants_code = kernel.kind == Kind::kMax || kernel.kind == Kind::kMin;
    result = wants_code ? sign * (best >> 32) : INT32_MAX - (best & INT32_MAX);
  }
  if (lane == 0) Store(kernel.output, static_cast<int32_t>(index), result);
}

// Stores finish(distance below the row's largest, invert(the row's sum of term(distance))).
template <typename Term, typename Invert, typename Finish>
OCTAVO_DEVICE void Normalize(const Softmax& kernel, int32_t first, const Term& term,
                             const Invert& invert, const Finish& finish) {
  const auto for_each = [&](const auto& visit) {
    for (int64_t i = ThreadIndex() % kWarp; i < kernel.length; i += kWarp) {
      const auto at = static_cast<int32_t>(first + i);
      visit(at, Load(kernel.input, at));
    }
  };
  int32_t peak = INT32_MIN;
  for_each([&](int32_t, int32_t code) { peak = code > peak ? code : peak; });
  peak = static_cast<int32_t>(MaxOverLanes(peak));
  int64_t sum = 0;
  for_each([&](int32_t, int32_t code) { sum += term(peak - code); });
  const auto inverse = invert(SumOverLanes(sum));
  for_each(
      [&](int32_t at, int32_t code) { Store(kernel.output, at, finish(peak - code, inverse)); });
}

OCTAVO_DEVICE void RunByteSoftmax(const Softmax& kernel, int32_t first) {
  const auto* exponentials = static_cast<const int32_t*>(kernel.table);
  const int bits = kernel.output.type == DataType::kInt16 ? 16 : 8;
  Normalize(
      kernel, first, [&](int32_t distance) { return ops::SoftmaxSummand(exponentials[distance]); },
      [](int64_t sum) { return ReciprocalOf(sum); },
      [&](int32_t distance, Reciprocal sum) {
        const int64_t code =
            kernel.codes.range.min + ops::SoftmaxShare(exponentials[distance], sum, bits);
        return code < kernel.codes.range.max ? code : kernel.codes.range.max;
      });
}

OCTAVO_DEVICE void RunWideSoftmax(const Softmax& kernel, int32_t first) {
  const ops::WideSoftmax softmax{static_cast<const int16_t*>(kernel.table), kernel.step};
  const auto term = [&](int32_t distance) {
    return static_cast<int16_t>(softmax.Exponential(distance));
  };
  Normalize(
      kernel, first, term, [&](int64_t sum) { return softmax.Invert(sum); },
      [&](int32_t distance, Reciprocal sum) {
        return ops::WideSoftmax::Share(term(distance), sum);
      });
}

OCTAVO_DEVICE void RunLogSoftmax(const Softmax& kernel, int32_t first) {
  // An output step is 1/16 in eight bits, and 1/2048 in sixteen.
  const int shift =
      31 - ops::kExponentIntegerBits - (kernel.output.type == DataType::kInt16 ? 11 : 4);
  const int64_t reach = ops::ExponentReach(kernel.step);
  Normalize(
      kernel, first,
      [&](int32_t distance) -> int64_t {
        if (distance > reach) return 0;
        return ops::SoftmaxSummand(
            ExpOfNegative(Rescale(-distance, kernel.step), ops::kExponentIntegerBits));
      },
      [](int64_t sum) {
        return NaturalLogarithm(sum) - NaturalLogarithm(ops::SoftmaxSummand(INT32_MAX));
      },
      [&](int32_t distance, int64_t logarithm) {
        if (distance > reach) return kernel.codes.range.min;
        return kernel.codes.ToCode(
            RoundingShiftRight(Rescale(-distance, kernel.step) - logarithm, shift));
      });
}

OCTAVO_DEVICE void Run(const Softmax& kernel) {
  const int64_t row = GlobalIndex() / kWarp;
  if (row >= kernel.rows) return;
  const auto first = static_cast<int32_t>(row * kernel.length);
  if (kernel.form == Softmax::Form::kBytes) return RunByteSoftmax(kernel, first);
  if (kernel.form == Softmax::Form::kWide) return RunWideSoftmax(kernel, first);
  RunLogSoftmax(kernel, first);
}

OCTAVO_DEVICE void Run(const MeasureRange& kernel) {
  auto* peaks = Shared<float>();
  float peak = 1e-20F;  // As in the reference.
  const auto raise = [&](float value) { peak = value > peak ? value : peak; };
  for (int64_t i = ThreadIndex(); i < kernel.elements; i += kBlockThreads) {
    raise(kernel.input[i]);
    if (kernel.narrow) raise(-kernel.input[i]);
  }
  peaks[ThreadIndex()] = peak;
  SyncBlock();
  if (ThreadIndex() != 0) return;
  for (int i = 1; i < kBlockThreads; ++i) raise(peaks[i]);
  kernel.range[0] = kernel.narrow ? -peak : 0;
  kernel.range[1] = peak;
}

}  // namespace octavo::cuda
