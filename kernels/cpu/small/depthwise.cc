// Depthwise convolution, one pixel at a time, with as many channels in one step as the core takes.

#include "kernels/cpu/small/layer.h"

namespace octavo::small {
namespace {

constexpr int32_t kChannels = 4 * kChunk;  // On the stack at once.

// Those taps of a window that fall inside the image are listed in scratch, once for all channels
// and for all the pixels that have the same ones.
struct Tap {
  int32_t data;  // From the first tap in the list.
  int32_t weight;
};

// The assembly below loads these in their order.
template <typename Code>
struct Pixel {
  const Code* data;
  const int8_t* weights;
  const Tap* taps;
  const Tap* end;  // There is at least one.
  int32_t offset;
};

// The taps [begin, end) of one axis that are inside.
struct TapRange {
  static TapRange At(const ops::WindowAxis& axis, int32_t at) {
    TapRange range{0, axis.taps};
    while (range.begin < range.end && axis.Position(at, range.begin) < 0) ++range.begin;
    while (range.begin < range.end && axis.Position(at, range.end - 1) >= axis.input) --range.end;
    return range;
  }

  int32_t begin;
  int32_t end;
};

// Each of these gives the sums of as many channels as it can, and their number. With kSpread all
// the channels read the same input, and otherwise each its own.

#if defined(OCTAVO_HELIUM)

// Sixteen channels at a time and then eight, in 16-bit lanes. The products of even and odd lanes
// are summed apart, and interleaved when they are stored.
//
//   r12 channels left  r2 sums  r3 data  r4 weights  r5 taps  r6 their number  r7 offset  r8 tap
[[gnu::naked, gnu::noinline]] void SumEights(const Pixel<int8_t>* /*pixel*/, int32_t /*count*/,
                                             int32_t* /*sums*/) {
#define OCTAVO_NEXT_TAP "2: ldrd r0, r1, [r8], #8\nadd r0, r3\nadd r1, r4\n"
#define OCTAVO_EIGHT(at, even, odd)                                           \
  "vldrb.s16 q4, [r0, #" at "]\nvadd.i16 q4, q4, r7\nvldrb.s16 q5, [r1, #" at \
  "]\n"                                                                       \
  "vmullb.s16 q6, q4, q5\nvadd.i32 " even ", " even                           \
  ", q6\n"                                                                    \
  "vmullt.s16 q6, q4, q5\nvadd.i32 " odd ", " odd ", q6\n"
  asm(".syntax unified\n"
      "push {r4-r8, lr}\nvpush {d8-d13}\n"
      "mov r12, r1\nldm r0, {r3-r7}\nsubs r6, r6, r5\nlsrs r6, r6, #3\n"
      "1: vmov.i32 q0, #0\nvmov.i32 q1, #0\nmov r8, r5\ndls lr, r6\n"
      "subs r12, #16\nblt 3f\n"
      "vmov.i32 q2, #0\nvmov.i32 q3, #0\n"                                         //
      OCTAVO_NEXT_TAP OCTAVO_EIGHT("0", "q0", "q1") OCTAVO_EIGHT("8", "q2", "q3")  //
      "le lr, 2b\n"
      "vst20.32 {q0, q1}, [r2]\nvst21.32 {q0, q1}, [r2]!\n"
      "vst20.32 {q2, q3}, [r2]\nvst21.32 {q2, q3}, [r2]!\n"
      "add r3, r3, #16\nadd r4, r4, #16\nbne 1b\nb 4f\n"
      "3:\n" OCTAVO_NEXT_TAP OCTAVO_EIGHT("0", "q0", "q1")  //
      "le lr, 2b\n"
      "vst20.32 {q0, q1}, [r2]\nvst21.32 {q0, q1}, [r2]\n"
      "4: vpop {d8-d13}\npop {r4-r8, pc}");
#undef OCTAVO_EIGHT
#undef OCTAVO_NEXT_TAP
}

template <bool kSpread>
OCTAVO_INLINE int32_t SumBytes(const Pixel<int8_t>& pixel, int32_t count, int32_t* sums) {
  if (kSpread || count < 8) return 0;
  SumEights(&pixel, count & ~7, sums);
  return count & ~7;
}

#elif defined(OCTAVO_CORTEX_DSP)

// Four channels at a time. `load` puts their data in r10 and r11, as AddEven and AddOdd would.
//
//   r0 data  r1 weights  r2 tap  r3 the taps' end  r12 offsets  r4-r7 sums  r8, r9 weights
//   lr results  stack: taps, the results' end
#define OCTAVO_FOUR_CHANNELS(load, next)                           \
  asm(".syntax unified\n"                                          \
      "push {r4-r11, lr}\n"                                        \
      "mov lr, r2\nadd r4, r2, r1, lsl #2\nldm r0, {r0-r3, r12}\n" \
      "pkhbt r12, r12, r12, lsl #16\npush {r2, r4}\n"              \
      "1: movs r4, #0\nmovs r5, #0\nmovs r6, #0\nmovs r7, #0\n"    \
      "2: ldrd r11, r9, [r2], #8\nldr r9, [r1, r9]\n" load         \
      "sxtb16 r8, r9\nsxtb16 r9, r9, ror #8\n"                     \
      "smlabb r4, r10, r8, r4\nsmlatt r6, r10, r8, r6\n"           \
      "smlabb r5, r11, r9, r5\nsmlatt r7, r11, r9, r7\n"           \
      "cmp r2, r3\nbne 2b\n"                                       \
      "stm lr!, {r4-r7}\nadds r1, #4\n" next                       \
      "ldrd r2, r4, [sp]\ncmp lr, r4\nbne 1b\n"                    \
      "add sp, #8\npop {r4-r11, pc}")

[[gnu::naked, gnu::noinline]] void SumFours(const Pixel<int8_t>* /*pixel*/, int32_t /*count*/,
                                            int32_t* /*sums*/) {
  OCTAVO_FOUR_CHANNELS("ldr r11, [r0, r11]\nsxtab16 r10, r12, r11\nsxtab16 r11, r12, r11, ror #8\n",
                       "adds r0, #4\n");
}

[[gnu::naked, gnu::noinline]] void SpreadFours(const Pixel<int8_t>* /*pixel*/, int32_t /*count*/,
                                               int32_t* /*sums*/) {
  OCTAVO_FOUR_CHANNELS(
      "ldrsb r11, [r0, r11]\nadd r11, r12\npkhbt r10, r11, r11, lsl #16\nmov r11, r10\n", "");
}

#undef OCTAVO_FOUR_CHANNELS

template <bool kSpread>
OCTAVO_INLINE int32_t SumBytes(const Pixel<int8_t>& pixel, int32_t count, int32_t* sums) {
  if (count >= 4) (kSpread ? SpreadFours : SumFours)(&pixel, count & ~3, sums);
  return count & ~3;
}

#else

template <bool kSpread>
int32_t SumBytes(const Pixel<int8_t>& /*pixel*/, int32_t /*count*/, int32_t* /*sums*/) {
  return 0;
}

#endif

// The channels from `first` to `count`, in 32 bits.
template <bool kSpread, typename Code>
[[gnu::noinline, gnu::flatten]] void SumLanes(const Pixel<Code>& pixel, int32_t first,
                                              int32_t count, int32_t* sums) {
  const Pixel<Code> local = pixel;  // The sums cannot alias this copy.
  ForLanes(count - first, [&](auto lanes, int32_t i) {
    auto sum = lanes.Splat(0);
    const Code* data = local.data + (kSpread ? 0 : first + i);
    const int8_t* weights = local.weights + first + i;
    const Tap* tap = local.taps;
    do {
      const auto code = kSpread ? lanes.Splat(data[tap->data]) : lanes.Load(data + tap->data);
      sum += (sizeof(Code) == 1 ? code + local.offset : code) * lanes.Load(weights + tap->weight);
    } while (++tap != local.end);
    lanes.Store(sums + first + i, sum);
  });
}

template <bool kSpread>
OCTAVO_INLINE void SumChannels(const Pixel<int8_t>& pixel, bool words, int32_t count,
                               int32_t* sums) {
  const int32_t done = words ? SumBytes<kSpread>(pixel, count, sums) : 0;
  if (done < count) SumLanes<kSpread>(pixel, done, count, sums);
}

template <bool kSpread>
void SumChannels(const Pixel<int16_t>& pixel, bool /*words*/, int32_t count, int64_t* sums) {
  for (Pixel<int16_t> part = pixel; part.taps != pixel.end; part.taps = part.end) {
    part.end = pixel.end - part.taps > kWideDepth ? part.taps + kWideDepth : pixel.end;
    int32_t own[kChunk];
    SumLanes<kSpread>(part, 0, count, own);
    for (int32_t i = 0; i < count; ++i) sums[i] = own[i] + (part.taps == pixel.taps ? 0 : sums[i]);
  }
}

// Gives the end of the list.
[[gnu::noinline]] Tap* ListTaps(const DepthwiseCall& call, TapRange ys, TapRange xs, Tap* taps) {
  const auto& [rows, columns] = call.window;
  const int32_t data_step = columns.dilation * call.input_channels;
  const int32_t weight_step = call.layer.channels;
  for (int32_t row = ys.begin; row < ys.end; ++row) {
    Tap tap{(row - ys.begin) * rows.dilation * columns.input * call.input_channels,
            (row * columns.taps + xs.begin) * weight_step};
    for (int32_t column = xs.begin; column < xs.end; ++column) {
      if (column > xs.begin) tap = {tap.data + data_step, tap.weight + weight_step};
      *taps++ = tap;
    }
  }
  return taps;
}

template <typename Code, bool kMixed>
OCTAVO_INLINE void RunPixel(const DepthwiseCall& call, const CallMemory& memory,
                            const Pixel<Code>& pixel, int32_t multiplier, int32_t start) {
  constexpr int32_t kMost = sizeof(Code) == 1 ? kChannels : kChunk;
  const Layer& layer = call.layer;
  const bool words = kUnalignedWords || (multiplier == 1 ? layer.channels : multiplier) % 4 == 0;
  for (int32_t first = 0, count = 0; first < layer.channels; first += count) {
    Sum<Code> sums[kMost];
    Pixel<Code> part = pixel;
    part.weights += first;
    count = std::min(kMost, layer.channels - first);
    if (pixel.taps == pixel.end) {
      std::fill_n(sums, count, 0);
    } else if (multiplier == 1) {
      part.data += first;
      SumChannels<false>(part, words, count, sums);
    } else {
      part.data += first / multiplier;
      count = std::min(count, multiplier - first % multiplier);
      SumChannels<true>(part, words, count, sums);
    }
    layer.Store<kMixed>(memory, sums, first, count, start);
  }
}

template <typename Code, bool kMixed>
void Convolve(const DepthwiseCall& call, const CallMemory& memory) {
  const Layer& layer = call.layer;
  const auto& [rows, columns] = call.window;
  auto* taps = reinterpret_cast<Tap*>(memory.scratch);
  const Code* images = memory.Read<Code>(layer.input);
  Pixel<Code> pixel{images, memory.Read(layer.product.weights), taps, taps, layer.product.offset};
  if (kMixed && layer.product.has_nibbles()) {
    auto* unpacked = reinterpret_cast<int8_t*>(taps + layer.product.depth);
    UnpackNibbles(pixel.weights, 0, layer.product.depth * layer.channels, unpacked);
    pixel.weights = unpacked;
  }
  const int32_t multiplier = layer.channels / call.input_channels;
  const int32_t last_whole = columns.input - columns.span();
  int32_t start = 0;
  for (int32_t line = 0; line < call.batch * rows.output; ++line) {
    const int32_t y = line % rows.output;
    const TapRange ys = TapRange::At(rows, y);
    bool has_whole_rows = false;  // Of the list.
    for (int32_t x = 0; x < columns.output; ++x, start += layer.channels) {
      const int32_t left = columns.Position(x, 0);
      const bool whole = left >= 0 && left <= last_whole;
      if (!whole || !has_whole_rows) {
        const TapRange xs = TapRange::At(columns, x);
        pixel.end = ListTaps(call, ys, xs, taps);
        has_whole_rows = whole;
        if (pixel.end != taps) {
          const int32_t top = line / rows.output * rows.input + rows.Position(y, ys.begin);
          pixel.data =
              images + (top * columns.input + columns.Position(x, xs.begin)) * call.input_channels;
        }
      } else if (pixel.end != taps) {
        pixel.data += columns.stride * call.input_channels;
      }
      RunPixel<Code, kMixed>(call, memory, pixel, multiplier, start);
    }
  }
  layer.Finish<kMixed>(memory, start);
}

}  // namespace

bool DepthwiseCall::Describe(const NodeView& node, DepthwiseCall& call) {
  return &node.op() == &ops::kDepthwiseConv && WindowLayer::Describe(node, call);
}

uint64_t DepthwiseCall::scratch_bytes() const {
  const uint64_t taps = layer.product.depth;
  return taps * (sizeof(Tap) + (layer.product.nibbles ? layer.channels : 0));
}

void DepthwiseCall::RunInt8(const CallMemory& memory) const {
  Convolve<int8_t, false>(*this, memory);
}

void DepthwiseCall::Run(const CallMemory& memory) const {
  if (Is<DataType::kInt16>(layer.input_type)) return Convolve<int16_t, true>(*this, memory);
  Convolve<int8_t, true>(*this, memory);
}

}  // namespace octavo::small
