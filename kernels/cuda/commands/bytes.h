// The elementwise work of a ByteGroup, which a kernel does on four bytes at a time: after a layer
// as its epilogue's tail, or alone.

#pragma once

#include "kernels/cuda/commands/base.h"

namespace octavo::cuda {

// An `add` or `sub` of two int8 codes as (A * own + B * other + C) >> kBits, saturated. The host
// fits the three so that all 65,536 pairs give the operator's bits. Each is split at bit 16.
struct LinearSum {
  static constexpr int kBits = 27;

  uint32_t high_factors;  // A's signed half, and above it B's.
  uint32_t low_factors;
  int32_t high_offset;
  int32_t low_offset;
};

struct Tail {
  const int8_t* other = nullptr;   // If there is one, each byte is first combined with its own.
  const uint8_t* pairs = nullptr;  // By own byte * 256 + other byte. Null selects `sum`.
  LinearSum sum = {};
  const uint8_t* table = nullptr;  // Then it is looked up here, if there is one.

  constexpr bool is_empty() const { return other == nullptr && table == nullptr; }
  constexpr bool is_sum() const { return other != nullptr && pairs == nullptr && table == nullptr; }
};

// A thread takes one chunk.
struct ByteMap {
  int32_t count;
  int32_t bytes;
  const int8_t* input;
  int8_t* output;
  Tail tail;
};

// The same where tail.is_sum().
struct ByteSum : ByteMap {};

using ByteCommands = std::variant<ByteMap, ByteSum>;

}  // namespace octavo::cuda
