// A Device that runs the real kernels' source on the host, under AddressSanitizer.
//
// Its queues run nothing until they are waited for, by the host or through a stream.

#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "kernels/cuda/device.h"

namespace octavo::testing {

class EmulatedDevice final : public cuda::Device {
 public:
  cuda::DeviceTraits traits() const override { return settings; }
  Status Allocate(size_t bytes, cuda::MemoryKind kind, std::shared_ptr<void>& memory) override;
  std::shared_ptr<void> Pin(std::span<std::byte> memory) override;
  bool IsPinned(std::span<const std::byte> memory) override;
  Status MakeQueue(const cuda::DeviceTraits& traits, std::unique_ptr<cuda::Queue>& queue) override;
  Status CheckOwner(const void* /*memory*/) override { return {}; }
  Status Copy(std::span<const cuda::Transfer> transfers, cuda::Stream stream) override;

  // What a cuda::Stream points to. The device gives it only queues to wait for.
  struct Stream {
    Status Wait();

    std::vector<cuda::Queue*> awaited;
    int followers = 0;
  };

  // For tests to set. The sizes are an H100's.
  cuda::DeviceTraits settings = {
      .multiprocessors = 132, .shared_bytes = size_t{227} << 10, .has_warpgroups = true};
  size_t capacity = SIZE_MAX;
  bool fail_launches = false;
  bool skip_launches = false;
  std::span<const std::byte> host_only;  // A kernel that reads this is stopped by the sanitizer.

  // For tests to read.
  size_t bytes_in_use = 0;
  size_t bytes_crossed = 0;         // Between the host and the device.
  std::set<const void*> host_ends;  // Of those copies.
  std::vector<std::vector<cuda::Command>> recordings;
  std::set<size_t> commands_seen;  // Indices into cuda::Command.

 private:
  class Queue;
  struct Allocation {
    size_t bytes;
    cuda::MemoryKind kind;
  };

  bool IsWithin(cuda::MemoryKind kind, const void* data, size_t bytes) const;
  bool IsOnDevice(const void* data, size_t bytes) const {
    return IsWithin(cuda::MemoryKind::kDevice, data, bytes);
  }
  Status Execute(std::span<const cuda::Command> commands);
  Status Start(const cuda::Transfer& transfer);
  template <typename Kernel>
  Status Start(const Kernel& kernel);
  template <typename Kernel>
  void HideUntilAwaited(const Kernel& kernel);
  Status Launch(int64_t blocks, int threads, size_t shared_bytes, void (*run)(const void*),
                const void* kernel);

  std::mutex mutex_;
  std::map<const std::byte*, Allocation> allocations_;
};

}  // namespace octavo::testing
