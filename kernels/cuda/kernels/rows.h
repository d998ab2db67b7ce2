// Kernels whose threads share a result. Integer sums are exact, so their order changes nothing.

#pragma once

#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/kernels/groups.h"
#include "kernels/cuda/kernels/images.h"

namespace octavo::cuda {

OCTAVO_DEVICE int32_t CodeOfSum(const SumScaling& scaling, int64_t codes, int32_t count) {
  const int64_t sum = codes - int64_t{scaling.zero_point} * count;
  return scaling.codes.ToCode(RescaleLong(sum << scaling.headroom, scaling.multiplier));
}

// Where `lanes` threads share each row: this thread's row, and its place among them.
OCTAVO_DEVICE Divisor::Parts RowAndLane(Divisor lanes) {
  const auto [row, lane] = lanes.Divide(ThreadIndex());
  return {BlockIndex() * lanes.Quotient(kBlockThreads) + row, lane};
}

OCTAVO_DEVICE void Run(const Reduce& kernel) {
  using Kind = Reduce::Kind;
  const int lanes = kernel.lanes.value();
  const auto [index, lane] = RowAndLane(kernel.lanes);
  if (index >= kernel.results) return;
  const int32_t first = OffsetAt(kernel.kept, index);
  const int32_t sign = kernel.kind == Kind::kMin || kernel.kind == Kind::kArgMin ? -1 : 1;
  int64_t sum = 0;
  int64_t best = INT64_MIN;  // The code, and below it a rank that puts the earliest first.
  for (int64_t i = lane; i < kernel.length; i += lanes) {
    const int32_t code =
        Load(kernel.input, first + OffsetAt(kernel.reduced, static_cast<int32_t>(i)));
    const int64_t key = (int64_t{sign * code} << 32) + (INT32_MAX - i);
    sum += code;
    best = key > best ? key : best;
  }
  int64_t result = 0;
  if (kernel.kind == Kind::kSum) {
    result = CodeOfSum(kernel.scaling, SumOverLanes(sum, lanes), kernel.length);
  } else {
    best = MaxOverLanes(best, lanes);
    const bool wants_code = kernel.kind == Kind::kMax || kernel.kind == Kind::kMin;
    result = wants_code ? sign * (best >> 32) : INT32_MAX - (best & INT32_MAX);
  }
  if (lane == 0) Store(kernel.output, index, result);
}

OCTAVO_DEVICE void Run(const ChannelSums& kernel) {
  const int thread = ThreadIndex();
  const int32_t first_group = BlockIndex() * kernel.across.value();
  const int down = kernel.across.Quotient(kBlockThreads);
  const auto [first_pixel, column] = kernel.across.Divide(thread);
  CodeGroup<> sums = {};
  if (first_group + column < kernel.groups && first_pixel < kernel.pixels) {
    const int32_t step = kernel.pixel_groups.value();
    const auto [image, part] = kernel.pixel_groups.Divide(first_group + column);
    const int32_t count =
        (kernel.pixels - first_pixel - 1) * kernel.across.value() / kBlockThreads + 1;
    AddGroups<8>(kernel.input, (image * kernel.pixels + first_pixel) * step + part,
                 count > 1 ? down * step : 0, count, sums);
  }
  // Shared memory holds [down, channels]. The channels divide the block's threads, so each thread
  // can add up a share of one channel, and then one thread those shares.
  const int channels = kernel.across.value() * kGroup;
  auto* partial = Shared<int32_t>();
  OCTAVO_UNROLL
  for (int i = 0; i < kGroup; ++i) partial[thread * kGroup + i] = sums.codes[i];
  SyncBlock();
  int32_t sum = 0;
  OCTAVO_UNROLL
  for (int i = 0; i < kGroup; ++i) sum += partial[i * kBlockThreads + thread];
  partial[thread] = sum;
  SyncBlock();
  if (thread >= channels || first_group + thread / kGroup >= kernel.groups) return;
  for (int i = thread + channels; i < kBlockThreads; i += channels) sum += partial[i];
  Store(kernel.output, first_group * kGroup + thread,
        kernel.pools ? AverageCode(sum, kernel.pixels, kernel.scaling.codes.range)
                     : CodeOfSum(kernel.scaling, sum, kernel.pixels));
}

// Gives each thread of a row over_lanes(the values of them all), whichever warps they are in.
template <typename OverLanes>
OCTAVO_DEVICE int64_t OverRow(int64_t value, int lanes, const OverLanes& over_lanes) {
  value = over_lanes(value, lanes < kWarp ? lanes : kWarp);
  if (lanes <= kWarp) return value;
  const int warps = lanes / kWarp;
  const int warp = ThreadIndex() / kWarp;
  auto* results = Shared<int64_t>();
  if (ThreadIndex() % kWarp == 0) results[warp] = value;
  SyncBlock();
  value = results[warp ^ (ThreadIndex() & (warps - 1))];
  SyncBlock();
  return over_lanes(value, warps);
}

// Stores finish(distance below the row's largest, invert(the row's sum of term(distance))).
template <typename Term, typename Invert, typename Finish>
OCTAVO_DEVICE void Normalize(const Softmax& kernel, const Term& term, const Invert& invert,
                             const Finish& finish) {
  const int lanes = kernel.lanes.value();
  const Divisor::Parts place = RowAndLane(kernel.lanes);
  // Threads past the last row repeat it as far as the barriers go.
  const int32_t first = std::min(place.quotient, kernel.rows - 1) * kernel.length;
  const auto for_each = [&](const auto& visit) {
    OCTAVO_ROLLED
    for (uint32_t i = place.remainder; i < static_cast<uint32_t>(kernel.length); i += lanes) {
      const auto at = static_cast<int32_t>(first + i);
      visit(at, Load(kernel.input, at));
    }
  };
  int32_t peak = INT32_MIN;
  for_each([&](int32_t, int32_t code) { peak = code > peak ? code : peak; });
  peak = static_cast<int32_t>(
      OverRow(peak, lanes, [](int64_t own, int count) { return MaxOverLanes(own, count); }));
  int64_t sum = 0;
  for_each([&](int32_t, int32_t code) { sum += term(peak - code); });
  sum = OverRow(sum, lanes, [](int64_t own, int count) { return SumOverLanes(own, count); });
  if (place.quotient >= kernel.rows) return;
  const auto inverse = invert(sum);
  for_each(
      [&](int32_t at, int32_t code) { Store(kernel.output, at, finish(peak - code, inverse)); });
}

OCTAVO_DEVICE void RunByteSoftmax(const Softmax& kernel) {
  const auto* exponentials = static_cast<const int32_t*>(kernel.table);
  const int bits = kernel.output.type == DataType::kInt16 ? 16 : 8;
  Normalize(
      kernel, [&](int32_t distance) { return ops::SoftmaxSummand(exponentials[distance]); },
      [](int64_t sum) { return ReciprocalOf(sum); },
      [&](int32_t distance, Reciprocal sum) {
        const int64_t code =
            kernel.codes.range.min + ops::SoftmaxShare(exponentials[distance], sum, bits);
        return code < kernel.codes.range.max ? code : kernel.codes.range.max;
      });
}

OCTAVO_DEVICE void RunWideSoftmax(const Softmax& kernel) {
  const ops::WideSoftmax softmax{static_cast<const int16_t*>(kernel.table), kernel.step};
  const auto term = [&](int32_t distance) {
    return static_cast<int16_t>(softmax.Exponential(distance));
  };
  Normalize(
      kernel, term, [&](int64_t sum) { return softmax.Invert(sum); },
      [&](int32_t distance, Reciprocal sum) {
        return ops::WideSoftmax::Share(term(distance), sum);
      });
}

OCTAVO_DEVICE void RunLogSoftmax(const Softmax& kernel) {
  // An output step is 1/16 in eight bits, and 1/2048 in sixteen.
  const int shift =
      31 - ops::kExponentIntegerBits - (kernel.output.type == DataType::kInt16 ? 11 : 4);
  const int64_t reach = ops::ExponentReach(kernel.step);
  Normalize(
      kernel,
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
  if (kernel.form == Softmax::Form::kBytes) return RunByteSoftmax(kernel);
  if (kernel.form == Softmax::Form::kWide) return RunWideSoftmax(kernel);
  RunLogSoftmax(kernel);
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
