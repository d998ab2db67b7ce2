// The inner loops of convolutions and dense layers: rows of int8 weights, read where they lie,
// times a few pixels or one vector. Each instruction set has its own file of them.

#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/small/core.h"

namespace octavo::small {

// Sums are kept on the stack, for this many output channels at a time.
inline constexpr int32_t kChunk = 16;

// Rows, of which the elements [first, first + depth) are multiplied. `first` is a
// multiple of 16, and the sums fit 32 bits.
struct Rows {
  const int8_t* weights;
  int32_t stride;
  int32_t count;
  int32_t first;
  int32_t depth;
};

// sums[row] = the sum of (data[i] + offset) * row[i]. int16 data has no offset.
void MultiplyVector(const int8_t* data, int32_t offset, const Rows& rows, int32_t* sums);
void MultiplyVector(const int16_t* data, int32_t offset, const Rows& rows, int32_t* sums);

// What Windows needs, on every processor.
constexpr uint64_t WindowBytes(int32_t depth) { return (uint64_t{3} + depth) / 4 * 16; }

// The inputs of kPixels neighbouring outputs, gathered in scratch, each plus `offset`.
//
//   Put       copies codes to the positions from `first` on of one pixel's window
//   PutRows   does that for a whole window, from `rows` pieces that are `step` codes apart
//   Fill      does that with one code
//   Borrow    is Put for a whole window, whose codes stay as they are until Multiply
//   Multiply  gives sums[pixel * kChunk + row], for at most kChunk rows. Every pixel must have been
//   gathered.
template <typename Code>
class Windows;

#ifdef OCTAVO_HELIUM

// A window is a plain row of codes. Scratch holds four of int8, or one of int16.
template <typename Code>
class Windows {
 public:
  static constexpr int32_t kPixels = sizeof(Code) == 1 ? 4 : 1;

  OCTAVO_INLINE Windows(std::byte* scratch, int32_t depth, int32_t offset)
      : scratch_(reinterpret_cast<Code*>(scratch)), depth_(depth), offset_(offset) {
    for (int32_t pixel = 0; pixel < kPixels; ++pixel) pixels_[pixel] = scratch_ + pixel * depth;
  }

  OCTAVO_INLINE void Put(int32_t pixel, int32_t first, const Code* codes, int32_t count) {
    Code* to = scratch_ + pixel * depth_ + first;
    asm volatile(
        "wlstp.8 lr, %[bytes], 2f\n"
        "1: vldrb.8 q0, [%[from]], #16\n"
        "vstrb.8 q0, [%[to]], #16\n"
        "letp lr, 1b\n"
        "2:"
        : [from] "+r"(codes), [to] "+r"(to)
        : [bytes] "r"(count * sizeof(Code))
        : "lr", "d0", "d1", "memory");
  }
  OCTAVO_INLINE void PutRows(int32_t pixel, const Code* codes, int32_t count, int32_t rows,
                             int32_t step) {
    int32_t row = 0;
    do {
      Put(pixel, row * count, codes + row * step, count);
    } while (++row != rows);
  }
  OCTAVO_INLINE void Fill(int32_t pixel, int32_t first, int32_t code, int32_t count) {
    Code* to = scratch_ + pixel * depth_ + first;
    asm volatile(  // The code of int16 padding is 0, so its bytes are alike too.
        "vdup.8 q0, %[code]\n"
        "wlstp.8 lr, %[bytes], 2f\n"
        "1: vstrb.8 q0, [%[to]], #16\n"
        "letp lr, 1b\n"
        "2:"
        : [to] "+r"(to)
        : [bytes] "r"(count * sizeof(Code)), [code] "r"(code)
        : "lr", "d0", "d1", "memory");
  }
  OCTAVO_INLINE void Borrow(int32_t pixel, const Code* codes, int32_t /*count*/) {
    pixels_[pixel] = codes;
  }
  void Multiply(const Rows& rows, int32_t* sums) const;

 private:
  const Code* pixels_[kPixels];
  Code* scratch_;
  int32_t depth_;
  int32_t offset_;
};

#else

// Two windows, a and b, as 16-bit numbers in the order in which AddEven and AddOdd take four
// weights apart:
//
//   a0 a2 a1 a3 b0 b2 b1 b3   a4 a6 a5 a7 b4 b6 b5 b7   ...
template <typename Code>
class Windows {
 public:
  static constexpr int32_t kPixels = 2;

  OCTAVO_INLINE Windows(std::byte* scratch, int32_t /*depth*/, int32_t offset)
      : words_(reinterpret_cast<int16_t*>(scratch)), offset_(offset) {}

  void Put(int32_t pixel, int32_t first, const Code* codes, int32_t count);
  void PutRows(int32_t pixel, const Code* codes, int32_t count, int32_t rows, int32_t step);
  void Fill(int32_t pixel, int32_t first, int32_t code, int32_t count);
  OCTAVO_INLINE void Borrow(int32_t pixel, const Code* codes, int32_t count) {
    PutRows(pixel, codes, count, 1, 0);
  }
  void Multiply(const Rows& rows, int32_t* sums) const;

 private:
  int16_t* words_;
  int32_t offset_;
};

#endif

}  // namespace octavo::small
