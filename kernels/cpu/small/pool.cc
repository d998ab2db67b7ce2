// Pools and means: each result combines one channel over a rectangle of cells.

#include "runtime/ops/pool.h"

#include <algorithm>

#include "kernels/cpu/small/reductions.h"
#include "runtime/ops/reduce.h"

namespace octavo::small {
namespace {

constexpr int32_t kChannels = 32;       // Sums on the stack at once.
constexpr int32_t kMostCells = 65'000;  // So many codes and half a divisor fit 32 bits.

// Never empty.
template <typename Code>
struct Cells {
  // Calls visit(cell) with one channel's place in each.
  template <typename Visit>
  OCTAVO_INLINE void ForEach(int32_t channel, const Visit& visit) const {
    int32_t row = 0;
    do {
      const Code* cell = first + row * row_step + channel;
      int32_t left = columns;
      while (visit(cell), --left != 0) cell += channels;
    } while (++row != rows);
  }

  const Code* first;
  int32_t rows;
  int32_t columns;
  int32_t row_step;
  int32_t channels;
};

template <typename Code>
[[gnu::noinline, gnu::flatten]] void SumCells(const Cells<Code> cells, int32_t count,
                                              int32_t* sums) {
  int32_t done = 0;
#if defined(OCTAVO_CORTEX_DSP) && !defined(OCTAVO_HELIUM)
  if (std::is_same_v<Code, int8_t> && cells.rows * cells.columns <= 256 &&
      CanLoadWords(cells.first, cells.channels)) {
    for (; done + 4 <= count; done += 4) {
      Pair even = 0;
      Pair odd = 0;
      cells.ForEach(done, [&](const Code* cell) {
        even = AddEven(even, LoadWord(cell));
        odd = AddOdd(odd, LoadWord(cell));
      });
      sums[done] = static_cast<int16_t>(even);
      sums[done + 1] = static_cast<int16_t>(odd);
      sums[done + 2] = static_cast<int16_t>(even >> 16);
      sums[done + 3] = static_cast<int16_t>(odd >> 16);
    }
  }
#endif
  ForLanes(count - done, [&](auto lanes, int32_t i) {
    auto sum = lanes.Splat(0);
    cells.ForEach(done + i, [&](const Code* cell) { sum += lanes.Load(cell); });
    lanes.Store(sums + done + i, sum);
  });
}

// Stores finish(sum) for every channel.
template <typename Code, typename Finish>
OCTAVO_INLINE void StoreSums(Cells<Code> cells, Code* to, const Finish& finish) {
  const Code* start = cells.first;
  for (int32_t first = 0; first < cells.channels; first += kChannels) {
    const int32_t count = std::min(kChannels, cells.channels - first);
    int32_t sums[kChannels];
    cells.first = start + first;
    SumCells(cells, count, sums);
    for (int32_t i = 0; i < count; ++i) to[first + i] = static_cast<Code>(finish(sums[i]));
  }
}

template <typename Code>
[[gnu::noinline, gnu::flatten]] void StoreLargest(const Cells<Code> cells, Code* to) {
  int32_t done = 0;
  if constexpr (std::is_same_v<Code, int8_t>) {
#if defined(OCTAVO_HELIUM)
    for (; done + 16 <= cells.channels; done += 16) {
      int8x16_t best = vdupq_n_s8(INT8_MIN);
      cells.ForEach(done, [&](const int8_t* cell) { best = vmaxq_s8(best, vldrbq_s8(cell)); });
      vstrbq_s8(to + done, best);
    }
#elif defined(OCTAVO_CORTEX_DSP)
    for (; done + 4 <= cells.channels && CanLoadWords(cells.first, cells.channels, to); done += 4) {
      uint32_t best = 0x80808080;
      cells.ForEach(done, [&](const int8_t* cell) { best = LargerBytes(best, LoadWord(cell)); });
      StoreWord(to + done, best);
    }
#endif
  }
  ForLanes(cells.channels - done, [&](auto lanes, int32_t i) {
    auto best = lanes.Splat(INT16_MIN);
    cells.ForEach(done + i, [&](const Code* cell) { best = lanes.Max(best, lanes.Load(cell)); });
    lanes.Store(to + done + i, best);
  });
}

template <typename Code>
void Pool(const PoolCall& call, const CallMemory& memory) {
  const auto& [rows, columns] = call.window;
  const int32_t channels = call.input_channels;
  Code* to = memory.Write<Code>(call.output);
  for (int32_t line = 0; line < call.batch * rows.output; ++line) {
    const ops::PoolExtent ys = ops::ExtentAt(rows, line % rows.output);
    const Code* top = memory.Read<Code>(call.input) +
                      (line / rows.output * rows.input + ys.begin) * columns.input * channels;
    for (int32_t x = 0; x < columns.output; ++x, to += channels) {
      const ops::PoolExtent xs = ops::ExtentAt(columns, x);
      const Cells<Code> cells{top + xs.begin * channels, ys.end - ys.begin, xs.end - xs.begin,
                              columns.input * channels, channels};
      if (!call.average) {
        StoreLargest(cells, to);
        continue;
      }
      StoreSums(cells, to, [count = cells.rows * cells.columns](int32_t sum) {
        return (sum + (sum < 0 ? -count : count) / 2) / count;
      });
    }
  }
  call.limits.Apply(memory.Write<Code>(call.output), call.elements);
}

template <typename Code>
void Mean(const MeanCall& call, const CallMemory& memory) {
  const OutputCodes codes{call.limits.zero_point, {call.limits.low, call.limits.high}};
  const int64_t excess = int64_t{call.extent} * call.input_zero_point;
  for (int32_t start = 0; start < call.elements; start += call.inner) {
    const Cells<Code> cells{memory.Read<Code>(call.input) + start * call.extent, 1, call.extent, 0,
                            call.inner};
    StoreSums(cells, memory.Write<Code>(call.output) + start, [&](int32_t sum) {
      return codes.ToCode(
          RescaleLong((sum - excess) * (int64_t{1} << call.headroom), call.multiplier));
    });
  }
}

}  // namespace

bool PoolCall::Describe(const NodeView& node, PoolCall& call) {
  if (!IsCodeType(node.input(0).type)) return false;
  const ops::Pool pool = ops::ReadPool(node);
  static_cast<Mapping&>(call) = Mapping::Of(node);
  call.window = pool.window;
  call.batch = pool.batch;
  call.input_channels = pool.channels;
  call.average = node.op().traits.sums;
  return !call.average || int64_t{pool.window.rows.taps} * pool.window.columns.taps <= kMostCells;
}

void PoolCall::RunInt8(const CallMemory& memory) const { Pool<int8_t>(*this, memory); }

void PoolCall::Run(const CallMemory& memory) const {
  VisitCodeType(input_type, [&](auto code) { Pool<decltype(code)>(*this, memory); });
}

bool MeanCall::Describe(const NodeView& node, MeanCall& call) {
  const TensorView data = node.input(0);
  const auto axes = node.get(ops::kAxes);
  if (!node.op().traits.sums || !data.is_quantized() || axes.empty() ||
      axes.back() - axes.front() + 1 != static_cast<int32_t>(axes.size())) {
    return false;
  }
  static_cast<Mapping&>(call) = Mapping::Of(node);
  call.extent = static_cast<int32_t>(data.shape.elements(axes.front(), axes.back() + 1));
  call.inner = static_cast<int32_t>(data.shape.elements(axes.back() + 1, data.shape.rank()));
  call.input_zero_point = data.zero_point();
  call.headroom = node.get(ops::kHeadroom);
  call.multiplier = ops::Multipliers(node)[0];
  return call.extent <= kMostCells;
}

void MeanCall::RunInt8(const CallMemory& memory) const { Mean<int8_t>(*this, memory); }

void MeanCall::Run(const CallMemory& memory) const {
  VisitCodeType(input_type, [&](auto code) { Mean<decltype(code)>(*this, memory); });
}

}  // namespace octavo::small
