// How a call refers to data, so that the same bytes serve on every processor.
//
// A call that holds only these types and fixed-size numbers can be made by the loader on the
// device, or by the converter and stored in flash.

#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/tensor.h"

namespace octavo {

// Read-only values, at a distance from CallMemory::constants. Zero stands for none.
template <typename T>
struct Constant {
  static Constant At(const void* address) { return {reinterpret_cast<uintptr_t>(address)}; }

  bool present() const { return static_cast<uintptr_t>(offset) != 0; }

  uint64_t offset;
};

// An operand that is either a constant or in the arena.
struct Source {
  static constexpr uint64_t kInArena = uint64_t{1} << 63;

  static Source Of(TensorId id) { return {kInArena | Index(id)}; }
  static Source Of(const TensorView& tensor) {
    return tensor.is_constant() ? Source{Constant<void>::At(tensor.data.data()).offset}
                                : Of(tensor.id);
  }

  bool in_arena() const { return (bits & kInArena) != 0; }
  TensorId id() const { return static_cast<TensorId>(static_cast<int32_t>(bits)); }

  uint64_t bits;
};

struct CallMemory {
  std::byte* arena;
  const uint32_t* offsets;  // By TensorId.
  std::byte* scratch;       // Aligned to 16; holds nothing between calls.
  uintptr_t constants;      // The start of a stored plan, or 0 for calls that the loader made.

  template <typename T>
  [[gnu::always_inline]] const T* Read(Constant<T> values) const {
    return reinterpret_cast<const T*>(constants + static_cast<uintptr_t>(values.offset));
  }
  template <typename T>
  const T* Read(Source source) const {
    return source.in_arena() ? Write<T>(source.id()) : Read(Constant<T>{source.bits});
  }
  template <typename T>
  [[gnu::always_inline]] T* Write(TensorId id) const {
    return reinterpret_cast<T*>(arena + offsets[Index(id)]);
  }
};

}  // namespace octavo
