// A Device that runs the real kernels' source on the host, under AddressSanitizer.

#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "kernels/cuda/device.h"

namespace octavo::testing {

class EmulatedDevice final : public cuda::Device {
 public:
  Status Allocate(size_t bytes, cuda::MemoryKind kind, std::shared_ptr<void>& memory) override;
  Status Execute(std::span<const cuda::Command> commands) override;
  Status Record(std::span<const cuda::Command> commands,
                std::unique_ptr<cuda::Recording>& recording) override;
  bool packs_tensors() const override { return packs; }

  // For tests to set.
  bool packs = true;
  size_t capacity = SIZE_MAX;
  bool fail_launches = false;
  std::span<const std::byte> host_only;  // A kernel that reads this is stopped by the sanitizer.

  // For tests to read.
  size_t bytes_in_use = 0;
  size_t bytes_crossed = 0;  // Between the host and the device.
  int64_t recordings = 0;
  std::set<size_t> commands_seen;  // Indices into cuda::Command.

 private:
  struct Allocation {
    size_t bytes;
    cuda::MemoryKind kind;
  };

  const Allocation* Find(const void* data, size_t bytes) const;
  Status Start(const cuda::Transfer& transfer);
  template <typename Kernel>
  Status Start(const Kernel& kernel);
  Status Launch(int64_t blocks, int threads, size_t shared_bytes, void (*run)(const void*),
                const void* kernel);

  std::mutex mutex_;
  std::map<const std::byte*, Allocation> allocations_;
};

}  // namespace octavo::testing
