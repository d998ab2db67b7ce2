// The inner loops for cores without vectors: plain C++, which leaves all whole groups of four
// weights to the DSP instructions where there are any.

#include "kernels/cpu/small/multiply.h"

#ifndef OCTAVO_HELIUM

#include "kernels/cpu/small/multiply_dsp.h"

namespace octavo::small {
namespace {

OCTAVO_INLINE int32_t SlotOf(int32_t i) { return (i & ~3) * 2 + (i & 1) * 2 + (i >> 1 & 1); }

// Writes code(0) to code(count - 1) to a window, from position `first` on.
template <typename Function>
OCTAVO_INLINE void Scatter(int16_t* window, int32_t first, int32_t count, const Function& code) {
  int32_t i = 0;
  for (; i < count && (first + i) % 4 != 0; ++i) window[SlotOf(first + i)] = code(i);
  window += 2 * (first + i);
  for (; i + 4 <= count; i += 4, window += 8) {
    window[0] = code(i);
    window[2] = code(i + 1);
    window[1] = code(i + 2);
    window[3] = code(i + 3);
  }
  if (i < count) window[0] = code(i);
  if (i + 1 < count) window[2] = code(i + 1);
  if (i + 2 < count) window[1] = code(i + 2);
}

// Two pixels by two rows, over the whole groups of four.
[[gnu::noinline]] void MultiplyPlainly(const int16_t* words, const int8_t* row, int32_t stride,
                                       int32_t depth, int32_t* sums) {
  int32_t a[2] = {};
  int32_t b[2] = {};
  for (const int8_t* end = row + depth; row != end; row += 4, words += 8) {
    const auto add = [&](int32_t slot, int32_t i) __attribute__((always_inline)) {
      a[0] += words[slot] * row[i];
      b[0] += words[slot + 4] * row[i];
      a[1] += words[slot] * row[stride + i];
      b[1] += words[slot + 4] * row[stride + i];
    };
    add(0, 0);
    add(2, 1);
    add(1, 2);
    add(3, 3);
  }
  sums[0] = a[0];
  sums[1] = a[1];
  sums[kChunk] = b[0];
  sums[kChunk + 1] = b[1];
}

// An odd last row is computed twice, into the room that an even kChunk leaves.
void MultiplyWindows(const int16_t* words, const Rows& rows, int32_t* sums) {
  words += 2 * rows.first;
  const int8_t* weights = rows.weights + rows.first;
  const int32_t whole = rows.depth & ~3;
  int32_t row = 0;
#ifdef OCTAVO_CORTEX_DSP
  if (whole > 0 && CanLoadWords(weights, rows.stride)) {
    row = rows.count & ~1;
    if (row > 0) dsp::MultiplyWindows(words, weights, rows.stride, whole, sums, sums + row);
    if (row == rows.count && whole == rows.depth) return;
    if (row < rows.count)
      dsp::MultiplyWindows(words, weights + row * rows.stride, 0, whole, sums + row,
                           sums + row + 2);
    row = rows.count;
  }
#endif
  for (; row < rows.count; row += 2) {
    MultiplyPlainly(words, weights + row * rows.stride, row + 1 < rows.count ? rows.stride : 0,
                    whole, sums + row);
  }
  for (int32_t i = whole; i < rows.depth; ++i) {
    const int32_t a = words[SlotOf(i)];
    const int32_t b = words[SlotOf(i) + 4];
    for (row = 0; row < rows.count; ++row) {
      sums[row] += a * weights[row * rows.stride + i];
      sums[kChunk + row] += b * weights[row * rows.stride + i];
    }
  }
}

template <typename Code>
OCTAVO_INLINE void MultiplyCodes(const Code* data, int32_t offset, const Rows& rows,
                                 int32_t* sums) {
  data += rows.first;
  const int8_t* weights = rows.weights + rows.first;
  int32_t done = 0;
#ifdef OCTAVO_CORTEX_DSP
  if (rows.depth >= 4 && rows.count >= 4 && CanLoadWords(data, weights, rows.stride)) {
    done = rows.depth & ~3;
    const int32_t fours = rows.count & ~3;
    dsp::MultiplyFourRows(data, weights, rows.stride, data + done, Twice(offset), sums,
                          sums + fours);
    if (const int32_t row = rows.count - 4; fours < rows.count) {  // It overlaps those before.
      dsp::MultiplyFourRows(data, weights + row * rows.stride, rows.stride, data + done,
                            Twice(offset), sums + row, sums + rows.count);
    }
    if (done == rows.depth) return;
  }
#endif
  for (int32_t row = 0; row < rows.count; ++row, weights += rows.stride) {
    int32_t sum = done == 0 ? 0 : sums[row];
    int32_t i = done;
    do {
      sum += (data[i] + offset) * weights[i];
    } while (++i < rows.depth);
    sums[row] = sum;
  }
}

}  // namespace

void MultiplyVector(const int8_t* data, int32_t offset, const Rows& rows, int32_t* sums) {
  MultiplyCodes(data, offset, rows, sums);
}

void MultiplyVector(const int16_t* data, int32_t /*offset*/, const Rows& rows, int32_t* sums) {
  MultiplyCodes(data, 0, rows, sums);
}

template <typename Code>
[[gnu::flatten, gnu::noinline]] void Windows<Code>::Put(int32_t pixel, int32_t first,
                                                        const Code* codes, int32_t count) {
  int16_t* window = words_ + 4 * pixel;
  const int32_t offset = offset_;
#ifdef OCTAVO_CORTEX_DSP
  if (sizeof(Code) == 1 && first % 4 == 0 && count >= 4 && CanLoadWords(codes)) {
    dsp::Widen(codes, count & ~3, Twice(offset), window + 2 * first);
    codes += count & ~3;
    first += count & ~3;
    count &= 3;
    if (count == 0) return;
  }
#endif
  Scatter(window, first, count, [=](int32_t i) { return static_cast<int16_t>(codes[i] + offset); });
}

template <typename Code>
void Windows<Code>::PutRows(int32_t pixel, const Code* codes, int32_t count, int32_t rows,
                            int32_t step) {
#ifdef OCTAVO_CORTEX_DSP
  if (sizeof(Code) == 1 && count % 4 == 0 && CanLoadWords(codes, step)) {
    int16_t* to = words_ + 4 * pixel;
    const Pair offsets = Twice(offset_);
    while (to = dsp::Widen(codes, count, offsets, to), --rows != 0) codes += step;
    return;
  }
#endif
  for (int32_t row = 0; row < rows; ++row) Put(pixel, row * count, codes + row * step, count);
}

template <typename Code>
[[gnu::flatten]] void Windows<Code>::Fill(int32_t pixel, int32_t first, int32_t code,
                                          int32_t count) {
  const auto word = static_cast<int16_t>(code + offset_);
  Scatter(words_ + 4 * pixel, first, count, [word](int32_t /*i*/) { return word; });
}

template <typename Code>
void Windows<Code>::Multiply(const Rows& rows, int32_t* sums) const {
  MultiplyWindows(words_, rows, sums);
}

template class Windows<int8_t>;
template class Windows<int16_t>;

}  // namespace octavo::small

#endif
