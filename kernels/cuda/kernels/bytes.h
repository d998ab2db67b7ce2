// The tail of a layer, and the same work as kernels of its own.

#pragma once

#include "kernels/cuda/commands/bytes.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

// Five instructions a byte. Dropping the low sum's last 16 bits early changes no floor.
OCTAVO_DEVICE uint32_t AddBytes(const LinearSum& sum, uint32_t own, uint32_t other) {
  const uint32_t pairs[] = {PickBytes(own, other, 0x5140), PickBytes(own, other, 0x7362)};
  int32_t codes[4];
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int32_t low = Dot2(sum.low_factors, pairs[i / 2], i % 2 == 1, sum.low_offset);
    codes[i] = Dot2(sum.high_factors, pairs[i / 2], i % 2 == 1, (low >> 16) + sum.high_offset) >>
               (LinearSum::kBits - 16);
  }
  return PackBytes(codes[0], codes[1], codes[2], codes[3]);
}

// Byte i of the result is table[256 * byte i of `high` + byte i of `low`].
OCTAVO_DEVICE uint32_t LookUpBytes(const uint8_t* table, uint32_t high, uint32_t low) {
  uint32_t word = 0;
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i)
    word |= uint32_t{table[(high >> (8 * i) & 255) << 8 | (low >> (8 * i) & 255)]} << (8 * i);
  return word;
}

OCTAVO_DEVICE uint32_t ApplyTail(const Tail& tail, uint32_t own, uint32_t other) {
  if (tail.pairs != nullptr) return LookUpBytes(tail.pairs, own, other);
  if (tail.other != nullptr) own = AddBytes(tail.sum, own, other);
  return tail.table != nullptr ? LookUpBytes(tail.table, 0, own) : own;
}

// Stores what the tail makes of `own` at an index of the results: a Unit of one byte or four.
template <typename Unit>
OCTAVO_DEVICE void StoreThroughTail(const Tail& tail, int8_t* results, int32_t index, Unit own) {
  const Unit other = tail.other != nullptr ? *reinterpret_cast<const Unit*>(tail.other + index) : 0;
  *reinterpret_cast<Unit*>(results + index) = static_cast<Unit>(ApplyTail(tail, own, other));
}

template <typename Kernel>
  requires std::is_base_of_v<ByteMap, Kernel>
OCTAVO_DEVICE void Compute(const Kernel& kernel, int32_t chunk) {
  constexpr bool kIsSum = std::is_same_v<Kernel, ByteSum>;
  const Tail& tail = kernel.tail;
  if (kernel.bytes - chunk * kChunk < kChunk) {
    OCTAVO_ROLLED
    for (int32_t i = chunk * kChunk; i < kernel.bytes; ++i) {
      if constexpr (kIsSum) {
        kernel.output[i] = static_cast<int8_t>(AddBytes(tail.sum, kernel.input[i], tail.other[i]));
      } else {
        StoreThroughTail<uint8_t>(tail, kernel.output, i, kernel.input[i]);
      }
    }
    return;
  }
  Chunk own = reinterpret_cast<const Chunk*>(kernel.input)[chunk];
  Chunk other = {};
  if (kIsSum || tail.other != nullptr) other = reinterpret_cast<const Chunk*>(tail.other)[chunk];
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) {
    own.words[i] = kIsSum ? AddBytes(tail.sum, own.words[i], other.words[i])
                          : ApplyTail(tail, own.words[i], other.words[i]);
  }
  reinterpret_cast<Chunk*>(kernel.output)[chunk] = own;
}

}  // namespace octavo::cuda
