// Heap memory, aligned as the runtime asks of its caller's buffers.

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <span>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "runtime/planner.h"

namespace octavo {

inline constexpr size_t kHugePage = size_t{2} << 20;

class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  // The contents are unspecified.
  explicit AlignedBuffer(size_t size) : size_(size) {
    const std::align_val_t alignment{size >= kHugePage ? kHugePage : kArenaAlignment};
    data_ = {static_cast<std::byte*>(::operator new(size, alignment)), Delete{alignment}};
#ifdef MADV_HUGEPAGE
    // Faulting small pages in one by one would be most of the time that a large model takes to
    // load.
    if (size >= kHugePage) ::madvise(data_.get(), size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  }
  explicit AlignedBuffer(std::span<const std::byte> bytes) : AlignedBuffer(bytes.size()) {
    std::ranges::copy(bytes, data_.get());
  }

  // Moving the buffer does not move these bytes.
  std::span<std::byte> span() { return {data_.get(), size()}; }
  std::span<const std::byte> span() const { return {data_.get(), size()}; }
  size_t size() const { return data_ ? size_ : 0; }

 private:
  struct Delete {
    std::align_val_t alignment;
    void operator()(std::byte* data) const { ::operator delete(data, alignment); }
  };

  std::unique_ptr<std::byte, Delete> data_;
  size_t size_ = 0;
};

}  // namespace octavo
