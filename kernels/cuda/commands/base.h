// What the parameters of all kernels are made of.
//
// Each kernel is one plain struct, whose pointers are to device memory. Grids and blocks have one
// dimension. A kernel with a `count` runs one thread for each of those items; any other says how
// many `blocks()` it takes, and may state `kThreads` and `shared_bytes()`.

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <variant>

#include "runtime/tensor.h"

namespace octavo::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlockThreads = 256;
inline constexpr int kChunk = 16;  // Bytes in the widest load.

constexpr int64_t DivideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

// A word full of the code.
constexpr uint32_t SpreadCode(DataType type, uint32_t code) {
  return type == DataType::kInt16 ? (code & 0xFFFFU) * 0x00010001U : (code & 0xFFU) * 0x01010101U;
}

struct alignas(kChunk) Chunk {
  uint32_t words[4];
};

// Divides numbers from 0 to INT32_MAX by a multiplication and a shift. A GPU has no instruction for
// division, and spells one out in about twenty.
class Divisor {
 public:
  struct Parts {
    int32_t quotient;
    int32_t remainder;
  };

  // The reciprocal is rounded up, by less than 2^-31 of itself, so no quotient is off.
  constexpr Divisor(int32_t value = 1)
      : value_(value),
        shift_(static_cast<int>(std::bit_width(static_cast<uint32_t>(value - 1)))),
        reciprocal_(static_cast<uint32_t>(DivideUp(int64_t{1} << (31 + shift_), value))) {}

  constexpr int32_t value() const { return value_; }
  constexpr int32_t Quotient(int32_t number) const {
    const uint64_t product = uint64_t{2 * static_cast<uint32_t>(number)} * reciprocal_;
    return static_cast<int32_t>(static_cast<uint32_t>(product >> 32) >> shift_);
  }
  constexpr Parts Divide(int32_t number) const {
    const int32_t quotient = Quotient(number);
    return {quotient, number - quotient * value_};
  }

 private:
  int32_t value_;
  int shift_;
  uint32_t reciprocal_;
};

// Shares items among teams of neighbouring warps, in blocks of kWarps.
template <int kWarps>
struct Teams {
  int32_t count;
  int shift;  // A team has 1 << shift warps.

  constexpr int warps() const { return 1 << shift; }
  constexpr int64_t blocks() const { return DivideUp(count, kWarps >> shift); }
  constexpr int64_t all_warps() const { return int64_t{count} << shift; }
};

// A pixel of a stack of images.
struct Pixel {
  int32_t image;
  int32_t y;
  int32_t x;
};

// Finds pixels from their place in memory.
struct Raster {
  Divisor height;
  Divisor width;

  constexpr Pixel operator[](int32_t index) const {
    const auto [line, x] = width.Divide(index);
    const auto [image, y] = height.Divide(line);
    return {image, y, x};
  }
};

// A tensor. Most kernels look at its type as they run, which keeps their number small.
struct Elements {
  void* data = nullptr;
  DataType type = DataType::kInt8;
};

template <typename T>
T* As(Elements elements) {
  return static_cast<T*>(elements.data);
}

struct Transfer {
  void* to;
  const void* from;
  size_t bytes;
};

// A kernel that meets bad data writes its node's number here, which fails the run.
struct Fault {
  int32_t* word;
  int32_t node;
};

template <typename Kernel>
constexpr int ThreadsOf() {
  if constexpr (requires { Kernel::kThreads; }) return Kernel::kThreads;
  return kBlockThreads;
}

template <typename Kernel>
constexpr int64_t BlocksOf(const Kernel& kernel) {
  if constexpr (requires { kernel.blocks(); }) {
    return kernel.blocks();
  } else {
    return DivideUp(kernel.count, kBlockThreads);
  }
}

template <typename Kernel>
constexpr size_t SharedBytesOf(const Kernel& kernel) {
  if constexpr (requires { kernel.shared_bytes(); }) return kernel.shared_bytes();
  return 0;
}

}  // namespace octavo::cuda
