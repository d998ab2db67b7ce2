// Heap memory, aligned as the runtime asks of its caller's buffers.

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <span>

#include "runtime/planner.h"

namespace octavo {

class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  // The contents are unspecified.
  explicit AlignedBuffer(size_t size)
      : data_(static_cast<std::byte*>(::operator new(size, kAlignment))), size_(size) {}
  explicit AlignedBuffer(std::span<const std::byte> bytes) : AlignedBuffer(bytes.size()) {
    std::ranges::copy(bytes, data_.get());
  }

  // Moving the buffer does not move these bytes.
  std::span<std::byte> span() { return {data_.get(), size()}; }
  std::span<const std::byte> span() const { return {data_.get(), size()}; }
  size_t size() const { return data_ ? size_ : 0; }
  void Shrink(size_t size) { size_ = std::min(size_, size); }  // It keeps the memory.

 private:
  static constexpr std::align_val_t kAlignment{kArenaAlignment};
  struct Delete {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Delete> data_;
  size_t size_ = 0;
};

}  // namespace octavo
