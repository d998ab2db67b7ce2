// Reading and writing elements, and sharing a result within a warp.

#pragma once

#include "kernels/cuda/commands/base.h"
#include "kernels/cuda/commands/offsets.h"
#include "kernels/cuda/kernels/hardware.h"
#include "runtime/cxx17.h"

namespace octavo::cuda {

// For blocks of kBlockThreads.
OCTAVO_DEVICE int64_t GlobalIndex() {
  return int64_t{BlockIndex()} * kBlockThreads + ThreadIndex();
}

// A warp's place among Teams. A team past the last is idle, and stands in for the first: it has no
// work and no results, but must still reach the barriers.
struct TeamPlace {
  template <int kWarps>
  OCTAVO_DEVICE explicit TeamPlace(const Teams<kWarps>& teams) {
    const int warp = static_cast<int>(static_cast<uint32_t>(ThreadIndex()) / kWarp);
    member = warp & (teams.warps() - 1);
    first_warp = warp - member;
    team = BlockIndex() * (kWarps >> teams.shift) + (warp >> teams.shift);
    is_idle = team >= teams.count;
    if (is_idle) team = 0;
  }

  int32_t team;
  int member;
  int first_warp;  // Of the team, within the block.
  bool is_idle;
};

OCTAVO_DEVICE int32_t OffsetAt(const Offsets& offsets, int32_t index) {
  int32_t offset = offsets.start;
  OCTAVO_ROLLED
  for (int i = 0; i < offsets.depth; ++i) {
    const auto [outer, position] = offsets.loops[i].extent.Divide(index);
    offset += position * offsets.loops[i].step;
    index = outer;
  }
  return offset + index * offsets.outer_step;
}

// With one instruction. The compiler would load a struct's members of different sizes apart.
template <typename T>
OCTAVO_DEVICE T LoadWhole(const T* from) {
  const Chunk chunk = *reinterpret_cast<const Chunk*>(from);
  return BitCast<T>(chunk);
}

// The planes of four int16 codes.
OCTAVO_DEVICE uint32_t HighPlane(uint32_t first, uint32_t second) {
  return PickBytes(first, second, 0x7531);
}
OCTAVO_DEVICE uint32_t LowPlane(uint32_t first, uint32_t second) {
  return PickBytes(first, second, 0x6420) ^ 0x80808080;
}

// For an integer type of up to 32 bits.
OCTAVO_DEVICE int32_t Load(Elements from, int32_t i) {
  if (from.type == DataType::kInt8) return static_cast<const int8_t*>(from.data)[i];
  if (from.type == DataType::kInt16) return static_cast<const int16_t*>(from.data)[i];
  if (from.type == DataType::kInt32) return static_cast<const int32_t*>(from.data)[i];
  if (from.type == DataType::kInt4)
    return LoadElement(static_cast<const PackedInt4*>(from.data), i);
  return static_cast<const uint8_t*>(from.data)[i];
}

// For any type of whole bytes. A float is moved as its bits.
OCTAVO_DEVICE int64_t LoadWide(Elements from, int32_t i) {
  if (from.type == DataType::kInt64) return static_cast<const int64_t*>(from.data)[i];
  if (from.type == DataType::kFloat32) from.type = DataType::kInt32;
  if (from.type == DataType::kFloat16) from.type = DataType::kInt16;
  return Load(from, i);
}

OCTAVO_DEVICE void Store(Elements to, int32_t i, int64_t value) {
  if (to.type == DataType::kInt8 || to.type == DataType::kUInt8 || to.type == DataType::kBool) {
    static_cast<int8_t*>(to.data)[i] = static_cast<int8_t>(value);
  } else if (to.type == DataType::kInt16 || to.type == DataType::kFloat16) {
    static_cast<int16_t*>(to.data)[i] = static_cast<int16_t>(value);
  } else if (to.type == DataType::kInt64) {
    static_cast<int64_t*>(to.data)[i] = value;
  } else {
    static_cast<int32_t*>(to.data)[i] = static_cast<int32_t>(value);
  }
}

// A negative index counts from the end. One that is out of range fails the run, and gives 0.
OCTAVO_DEVICE int32_t CheckedIndex(int64_t index, int32_t extent, Fault fault) {
  const bool valid = index >= -extent && index < extent;
  if (!valid) *fault.word = fault.node;
  return static_cast<int32_t>(!valid ? 0 : (index < 0 ? index + extent : index));
}

OCTAVO_DEVICE int64_t ShuffleXor(int64_t value, int mask) {
  const auto low = static_cast<uint32_t>(ShuffleXor(static_cast<int32_t>(value), mask));
  return int64_t{ShuffleXor(static_cast<int32_t>(value >> 32), mask)} << 32 | low;
}

// Each run of `lanes` threads, a power of two, gets the result over all of them.
OCTAVO_DEVICE int64_t SumOverLanes(int64_t value, int lanes = kWarp) {
  for (int mask = 1; mask < lanes; mask *= 2) value += ShuffleXor(value, mask);
  return value;
}

OCTAVO_DEVICE int64_t MaxOverLanes(int64_t value, int lanes = kWarp) {
  for (int mask = 1; mask < lanes; mask *= 2) {
    const int64_t other = ShuffleXor(value, mask);
    value = other > value ? other : value;
  }
  return value;
}

}  // namespace octavo::cuda
