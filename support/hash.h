// A fast hash of bytes that is the same on every machine, so files may hold it.

#pragma once

#include <xxhash.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace octavo {

// Pass an earlier result as `seed` to hash several pieces.
inline uint64_t Hash(std::span<const std::byte> bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace octavo
