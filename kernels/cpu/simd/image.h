// Pools, means and resizing. These are plain loops along the channels, which the compiler turns
// into the target's vectors.

#pragma once

#include "kernels/cpu/simd/arithmetic.h"

namespace octavo::simd {

template <typename T>
using SumOf = std::conditional_t<std::is_floating_point_v<T>, float, int32_t>;

// Sums or maximizes a window of pixels, for the channels from `first` on that fill `kCount` totals.
template <typename V, typename T, bool kLargest, int kCount>
OCTAVO_INLINE void Gather(const T* corner, int32_t rows, int32_t columns, ptrdiff_t pitch,
                          ptrdiff_t channels, std::conditional_t<kLargest, T, SumOf<T>>* totals) {
  using Total = std::remove_pointer_t<decltype(totals)>;
  using Totals = Vector<Total, kCount * sizeof(Total)>;
  using Values = Vector<T, kCount * sizeof(T)>;
  Totals total{};
  if constexpr (kLargest) total = Load<V, Values>(corner);
  for (int32_t y = 0; y < rows; ++y) {
    for (int32_t x = 0; x < columns; ++x) {
      const T* pixel = corner + y * pitch + x * channels;
      if constexpr (kLargest) {
        const auto values = Load<V, Values>(pixel);
        total = total < values ? values : total;
      } else if constexpr (std::is_integral_v<T> && kCount == V::kLanes) {
        total += LoadCodes<V>(pixel);
      } else {
        total += __builtin_convertvector(Load<V, Values>(pixel), Totals);
      }
    }
  }
  std::memcpy(totals, &total, sizeof(total));
}

// The last vector overlaps the one before, so nothing is read past a pixel.
template <typename V, typename T, bool kLargest, typename Total>
OCTAVO_INLINE void GatherChannels(const T* corner, int32_t rows, int32_t columns, ptrdiff_t pitch,
                                  int32_t channels, Total* totals) {
  constexpr int kWide = V::kBytes / sizeof(Total);
  constexpr int kNarrow = 16 / sizeof(Total);
  constexpr int kTiny = kNarrow / 2;
  const int step =
      channels >= kWide ? kWide : (channels >= kNarrow ? kNarrow : (channels >= kTiny ? kTiny : 1));
  for (int32_t next = 0; next < channels; next += step) {
    const int32_t c = std::min(next, channels - step);
    if (step == kWide) {
      Gather<V, T, kLargest, kWide>(corner + c, rows, columns, pitch, channels, totals + c);
    } else if (step == kNarrow) {
      Gather<V, T, kLargest, kNarrow>(corner + c, rows, columns, pitch, channels, totals + c);
    } else if (step == kTiny) {
      Gather<V, T, kLargest, kTiny>(corner + c, rows, columns, pitch, channels, totals + c);
    } else {
      Gather<V, T, kLargest, 1>(corner + c, rows, columns, pitch, channels, totals + c);
    }
  }
}

constexpr size_t PoolScratch(const ops::Pool& shape) {  // Of one task.
  return AlignUp(size_t{4} * shape.channels, kArenaAlignment);
}

template <typename V, typename T>
struct PoolCall {
  Operand input;
  Operand output;
  ops::Pool shape;
  bool average;
  bool clamps;
  T min;
  T max;
  int tasks;

  OCTAVO_INLINE void Divide(const SumOf<T>* __restrict sums, int32_t cells,
                            T* __restrict result) const {
    const int32_t channels = shape.channels;
    if constexpr (std::is_floating_point_v<T>) {
      for (int32_t c = 0; c < channels; ++c) result[c] = sums[c] / static_cast<float>(cells);
    } else {
      // A quarter keeps the quotient clear of whole numbers, by far more than a double's error.
      const double inverse = 1.0 / cells;
      const double half = cells / 2.0 + 0.25;
      for (int32_t c = 0; c < channels; ++c) {
        const double sum = sums[c];
        result[c] =
            static_cast<T>(static_cast<int32_t>((sum + std::copysign(half, sum)) * inverse));
      }
    }
  }

  void Run(const Frame& frame) const {
    frame.ParallelFor(tasks, [&](int task) { RunPart(frame, task); });
  }

  void RunPart(const Frame& frame, int task) const {
    const auto [rows, columns] = shape.window;
    const int32_t channels = shape.channels;
    const ptrdiff_t pitch = ptrdiff_t{columns.input} * channels;
    auto* sums = reinterpret_cast<SumOf<T>*>(frame.scratch + task * PoolScratch(shape));
    const Range lines = ShareOf(int64_t{shape.batch} * rows.output, task, tasks);
    const T* image = frame.Read<T>(input);
    T* const first = frame.Write<T>(output) + ptrdiff_t{lines.first} * columns.output * channels;
    T* result = first;
    for (int32_t line = lines.first; line < lines.end; ++line) {
      const ops::PoolExtent ys = ExtentAt(rows, line % rows.output);
      const T* top = image + (line / rows.output * rows.input + ys.begin) * pitch;
      for (int32_t x = 0; x < columns.output; ++x, result += channels) {
        const ops::PoolExtent xs = ExtentAt(columns, x);
        const T* corner = top + xs.begin * channels;
        if (average) {
          GatherChannels<V, T, false>(corner, ys.end - ys.begin, xs.end - xs.begin, pitch, channels,
                                      sums);
          Divide(sums, (ys.end - ys.begin) * (xs.end - xs.begin), result);
        } else {
          GatherChannels<V, T, true>(corner, ys.end - ys.begin, xs.end - xs.begin, pitch, channels,
                                     result);
        }
      }
    }
    const T low = min;
    const T high = max;
    for (T* at = first; clamps && at < result; ++at) *at = std::min(std::max(*at, low), high);
  }
};

// Sums of up to this many codes fit 32 bits.
inline constexpr int64_t kMaxCells = 1 << 15;

template <typename V>
bool PreparePool(PrepareContext& context) {
  const NodeView& node = context.node();
  const DataType type = node.input(0).type;
  const ops::Pool shape = ops::ReadPool(node);
  const int64_t cells = int64_t{shape.window.rows.taps} * shape.window.columns.taps;
  if (cells > kMaxCells) return false;
  const int tasks =
      TaskCount(static_cast<int64_t>(node.output(0).bytes()) * (cells + 4) / V::kBytes,
                std::min(context.threads(), std::max(shape.batch * shape.window.rows.output, 1)));
  context.RequestScratch(tasks * PoolScratch(shape));
  const auto bind = [&]<typename T>(T, auto bounds, bool clamps) {
    return context.Bind(
        PoolCall<V, T>{node.input(0), node.output(0), shape, &node.op() == &ops::kAveragePool,
                       clamps, static_cast<T>(bounds.min), static_cast<T>(bounds.max), tasks});
  };
  if (type == DataType::kFloat32) return bind(float{}, ops::ReadClamp(node), node.has(ops::kClamp));
  const CodeRange range = ops::ReadOutputCodes(node).range;
  return VisitCodeType(type, [&](auto code) { return bind(code, range, range != RangeOf(type)); });
}

// A mean over axes that lie together, before the channels.
template <typename V, typename T>
struct MeanCall {
  Operand input;
  Operand output;
  ops::AxisSplit shape;
  int32_t zero_point;
  Multiplier multiplier;
  OutputCodes codes;

  void Run(const Frame& frame) const {
    auto* sums = reinterpret_cast<SumOf<T>*>(frame.scratch);
    for (int32_t outer = 0; outer < shape.outer; ++outer) {
      GatherChannels<V, T, false>(frame.Read<T>(input) + outer * shape.extent * shape.inner, 1,
                                  shape.extent, 0, shape.inner, sums);
      T* result = frame.Write<T>(output) + outer * shape.inner;
      if constexpr (std::is_floating_point_v<T>) {
        for (int32_t c = 0; c < shape.inner; ++c)
          result[c] = sums[c] / static_cast<float>(shape.extent);
      } else {
        const VectorMultiplier<V> rescale(multiplier);
        const BlockReader<V, int32_t> blocks(sums, 1, shape.inner);
        for (int32_t c = 0; c < shape.inner; c += 4 * V::kLanes) {
          typename V::I32 values[4];
          for (int j = 0; j < 4; ++j)
            values[j] = rescale(Load<V>(blocks[c] + j * V::kLanes) - zero_point * shape.extent);
          CodeWriter<V, T>{codes}(values, result + c, std::min(shape.inner - c, 4 * V::kLanes));
        }
      }
    }
  }
};

template <typename V>
bool PrepareReduce(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const auto axes = node.get(ops::kAxes);
  if (&node.op() != &ops::kMean || axes.empty() ||
      axes.back() - axes.front() + 1 != std::ssize(axes) || node.get(ops::kHeadroom) != 0)
    return false;
  const auto extent = [&](int first, int end) {
    return static_cast<int32_t>(input.shape.elements(first, end));
  };
  const ops::AxisSplit shape({extent(0, axes.front()), extent(axes.front(), axes.back() + 1),
                              extent(axes.back() + 1, input.shape.rank())},
                             1);
  if (shape.extent > kMaxCells || shape.inner == 1) return false;
  context.RequestScratch(uint64_t{4} * shape.inner);
  if (input.type == DataType::kFloat32)
    return context.Bind(MeanCall<V, float>{input, node.output(0), shape, 0, {}, {}});
  if (!input.is_quantized()) return false;
  const Multiplier multiplier = ops::Multipliers(node)[0];
  const OutputCodes codes = ops::ReadOutputCodes(node);
  return VectorMultiplier<V>::Fits(multiplier, ElementBits(input.type) + BitLength(shape.extent)) &&
         VisitCodeType(input.type, [&]<typename Code>(Code) {
           return CodeWriter<V, Code>::Fits(codes) &&
                  context.Bind(MeanCall<V, Code>{input, node.output(0), shape, input.zero_point(),
                                                 multiplier, codes});
         });
}

// Blends along each input row once, and then between two such rows. Integer weights have ten bits.
template <typename V, typename T>
struct ResizeCall {
  static constexpr int kBits = ops::ResizePosition::kByteBits;
  using Sum = SumOf<T>;

  Operand input;
  Operand output;
  Shape from;
  Shape to;
  const int32_t* positions;

  ops::ResizePosition Position(int32_t i) const { return {positions[2 * i], positions[2 * i + 1]}; }
  static std::pair<Sum, Sum> Weights(ops::ResizePosition position) {
    if constexpr (std::is_floating_point_v<T>) {
      const float weight = static_cast<float>(position.weight) / ops::ResizePosition::kOne;
      return {1 - weight, weight};
    } else {
      const int32_t weight = position.weight >> (ops::ResizePosition::kBits - kBits);
      return {(1 << kBits) - weight, weight};
    }
  }

  void BlendRow(const T* __restrict row, Sum* __restrict blended) const {
    const int32_t channels = from[3];
    for (int32_t column = 0; column < to[2]; ++column, blended += channels) {
      const ops::ResizePosition x = Position(to[1] + column);
      const auto [first, second] = Weights(x);
      for (int32_t c = 0; c < channels; ++c)
        blended[c] = row[x.index * channels + c] * first + row[x.next() * channels + c] * second;
    }
  }

  void Run(const Frame& frame) const {
    const int32_t length = to[2] * to[3];
    auto* rows = reinterpret_cast<Sum*>(frame.scratch);
    int32_t held[2] = {
        -1, -1};  // Even rows go in the first half of the scratch, and odd ones in the second.
    for (int32_t line = 0; line < to[0] * to[1]; ++line) {
      const ops::ResizePosition y = Position(line % to[1]);
      const Sum* blended[2];
      for (const int side : {0, 1}) {
        const int32_t source = line / to[1] * from[1] + (side == 0 ? y.index : y.next());
        Sum* slot = rows + ptrdiff_t{source % 2} * length;
        if (std::exchange(held[source % 2], source) != source)
          BlendRow(frame.Read<T>(input) + source * from[2] * from[3], slot);
        blended[side] = slot;
      }
      const auto [first, second] = Weights(y);
      T* __restrict result = frame.Write<T>(output) + line * length;
      for (int32_t i = 0; i < length; ++i) {
        Sum sum = blended[0][i] * first + blended[1][i] * second;
        if constexpr (std::is_integral_v<T>)
          sum = (sum + (1 << (2 * kBits - 1)) + (sum >> 31)) >> (2 * kBits);
        result[i] = static_cast<T>(sum);
      }
    }
  }
};

template <typename V>
bool PrepareResize(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const Shape output = node.output(0).shape;
  const auto positions = node.get(ops::kPositions);
  if (&node.op() != &ops::kResizeBilinear || input.type == DataType::kInt16) return false;
  for (size_t i = 1; input.type != DataType::kFloat32 && i < positions.size(); i += 2) {
    if (positions[i] % (ops::ResizePosition::kOne >> ResizeCall<V, int8_t>::kBits) != 0)
      return false;
  }
  context.RequestScratch(uint64_t{8} * output[2] * output[3]);
  const auto bind = [&]<typename T>(T) {
    return context.Bind(
        ResizeCall<V, T>{input, node.output(0), input.shape, output, positions.data()});
  };
  if (input.type == DataType::kFloat32) return bind(float{});
  return input.type == DataType::kInt8 ? bind(int8_t{}) : bind(uint8_t{});
}

}  // namespace octavo::simd
