// Views the stored bytes of a float32 tensor as its values.

#pragma once

#include <cstddef>
#include <span>

namespace octavo {

inline std::span<const float> AsFloats(std::span<const std::byte> stored) {
  return {reinterpret_cast<const float*>(stored.data()), stored.size() / sizeof(float)};
}

inline std::span<float> AsWritableFloats(std::span<std::byte> stored) {
  return {reinterpret_cast<float*>(stored.data()), stored.size() / sizeof(float)};
}

}  // namespace octavo
