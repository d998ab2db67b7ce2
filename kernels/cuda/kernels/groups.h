// Reading and writing several neighbouring codes at once. Groups are numbered from the start of
// their tensor, so each is aligned to its own size.

#pragma once

#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/kernels/common.h"

namespace octavo::cuda {

// The bytes of one load or store.
template <int kBytes>
struct alignas(kBytes) Packed {
  uint32_t words[kBytes / 4];
};

struct alignas(kChunk) FourFloats {
  float values[4];
};

template <int kSize = kGroup>
struct CodeGroup {
  int32_t codes[kSize];
};

template <int kBytes>
OCTAVO_DEVICE Chunk FetchBytes(const void* from, int32_t index) {
  const auto packed = static_cast<const Packed<kBytes>*>(from)[index];
  Chunk chunk = {};
  OCTAVO_UNROLL
  for (int i = 0; i < kBytes / 4; ++i) chunk.words[i] = packed.words[i];
  return chunk;
}

// A group as it is stored, at the start of a chunk. A thread waits for a load only where it first
// uses it, so one that needs several groups fetches them all before it unpacks any.
template <int kSize = kGroup>
OCTAVO_DEVICE Chunk FetchGroup(Elements from, int32_t group) {
  if (from.type == DataType::kInt16) return FetchBytes<2 * kSize>(from.data, group);
  return FetchBytes<kSize>(from.data, group);
}

// What turns a word of uint8 codes into int8 ones, each 128 lower, by an exclusive or.
OCTAVO_DEVICE uint32_t SignFlips(DataType type) {
  return type == DataType::kUInt8 ? 0x80808080 : 0;
}

// Adds a fetched group of signed codes. A product with a lone 1 picks a code out, extends its sign
// and adds it, all in one instruction.
template <int kBytes, int kSize>
OCTAVO_DEVICE void AddSigned(Chunk chunk, uint32_t flips, CodeGroup<kSize>& sums) {
  OCTAVO_UNROLL
  for (int i = 0; i < kSize; ++i) {
    const uint32_t word = chunk.words[i * kBytes / 4] ^ flips;
    const uint32_t one = 1U << (i % (4 / kBytes) * 8);
    int32_t& sum = sums.codes[i];
    sum = kBytes == 1 ? Dot4(word, one, sum) : Dot2(word, one, false, sum);
  }
}

// The codes of a fetched group, each less `zero_point`.
template <int kSize = kGroup>
OCTAVO_DEVICE CodeGroup<kSize> UnpackGroup(DataType type, Chunk chunk, int32_t zero_point = 0) {
  CodeGroup<kSize> group;
  OCTAVO_UNROLL
  for (int32_t& code : group.codes) code = (type == DataType::kUInt8 ? 128 : 0) - zero_point;
  if (type == DataType::kInt16) {
    AddSigned<2>(chunk, 0, group);
  } else {
    AddSigned<1>(chunk, SignFlips(type), group);
  }
  return group;
}

template <int kSize = kGroup>
OCTAVO_DEVICE CodeGroup<kSize> LoadGroup(Elements from, int32_t group, int32_t zero_point = 0) {
  return UnpackGroup<kSize>(from.type, FetchGroup<kSize>(from, group), zero_point);
}

OCTAVO_DEVICE uint32_t JoinHalves(int32_t low, int32_t high) {
  return PickBytes(low, high, 0x5410);
}

// OutputCodes::ToCode for a type of codes. Clamping first keeps it within 32 bits.
OCTAVO_DEVICE int32_t ToShortCode(int32_t value, const OutputCodes& codes) {
  return std::min(std::max(value, codes.range.min - codes.zero_point),
                  codes.range.max - codes.zero_point) +
         codes.zero_point;
}

// Stores code(0) to code(kGroup - 1).
template <typename Code>
OCTAVO_DEVICE void StoreGroup(Elements to, int32_t group, const Code& code) {
  Chunk halves;
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i) halves.words[i] = JoinHalves(code(2 * i), code(2 * i + 1));
  if (to.type == DataType::kInt16) {
    static_cast<Chunk*>(to.data)[group] = halves;
  } else {
    static_cast<Packed<kGroup>*>(to.data)[group] = {
        {PickBytes(halves.words[0], halves.words[1], 0x6420),
         PickBytes(halves.words[2], halves.words[3], 0x6420)}};
  }
}

// Adds `count` groups, which lie `step` apart, to `sums`. It asks for kBatch of them before it
// waits for any.
template <int kBatch, int kBytes>
OCTAVO_DEVICE void AddGroupsOf(Elements from, int32_t first, int32_t step, int32_t count,
                               CodeGroup<>& sums) {
  const uint32_t flips = kBytes == 1 ? SignFlips(from.type) : 0;
  OCTAVO_ROLLED
  for (int32_t done = 0; done < count; done += kBatch) {
    Chunk batch[kBatch] = {};
    OCTAVO_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (done + i < count)
        batch[i] = FetchBytes<kGroup * kBytes>(from.data, first + (done + i) * step);
    }
    OCTAVO_UNROLL
    for (const Chunk& chunk : batch) AddSigned<kBytes>(chunk, flips, sums);
    OCTAVO_UNROLL
    for (int32_t& sum : sums.codes) sum += static_cast<int32_t>(flips & 128) * kBatch;
  }
}

template <int kBatch>
OCTAVO_DEVICE void AddGroups(Elements from, int32_t first, int32_t step, int32_t count,
                             CodeGroup<>& sums) {
  if (from.type == DataType::kInt16) return AddGroupsOf<kBatch, 2>(from, first, step, count, sums);
  AddGroupsOf<kBatch, 1>(from, first, step, count, sums);
}

}  // namespace octavo::cuda
