#include "tests/cuda/emulated_device.h"

#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/cuda/kernels/all.h"
#include "tests/cuda/block.h"

// The sanitizer keeps one such stack for each real thread, and a block's threads share one.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "detect_stack_use_after_return=0";
}

namespace octavo::testing {

class EmulatedDevice::Queue final : public cuda::Queue {
 public:
  explicit Queue(EmulatedDevice& device) : device_(device) {}

  Status Enqueue(std::span<const cuda::Command> commands) override {
    pending_.insert(pending_.end(), commands.begin(), commands.end());
    return {};
  }

  Status Record(std::span<const cuda::Command> commands,
                std::unique_ptr<cuda::Recording>& recording) override {
    const std::lock_guard lock(device_.mutex_);
    for (const cuda::Command& command : commands) {
      const auto* transfer = std::get_if<cuda::Transfer>(&command);
      if (transfer != nullptr && !device_.IsOnDevice(transfer->from, transfer->bytes))
        return Unsupported("a graph copies from the host");
    }
    auto graph = std::make_unique<Graph>();
    graph->commands = device_.recordings.emplace_back(commands.begin(), commands.end());
    recording = std::move(graph);
    return {};
  }

  Status Replay(const cuda::Recording& recording) override {
    return Enqueue(static_cast<const Graph&>(recording).commands);
  }
  Status Wait() override { return device_.Execute(std::exchange(pending_, {})); }

  Status Follow(cuda::Stream stream) override {
    ++static_cast<Stream*>(stream)->followers;
    return {};
  }
  Status Precede(cuda::Stream stream) override {
    static_cast<Stream*>(stream)->awaited.push_back(this);
    return {};
  }

 private:
  struct Graph : cuda::Recording {
    std::vector<cuda::Command> commands;
  };

  EmulatedDevice& device_;
  std::vector<cuda::Command> pending_;
};

Status EmulatedDevice::Stream::Wait() {
  for (cuda::Queue* queue : std::exchange(awaited, {})) OCTAVO_TRY(queue->Wait());
  return {};
}

Status EmulatedDevice::MakeQueue(const cuda::DeviceTraits& /*traits*/,
                                 std::unique_ptr<cuda::Queue>& queue) {
  queue = std::make_unique<Queue>(*this);
  return {};
}

Status EmulatedDevice::Copy(std::span<const cuda::Transfer> transfers, cuda::Stream stream) {
  OCTAVO_TRY(static_cast<Stream*>(stream)->Wait());
  return Execute(std::vector<cuda::Command>(transfers.begin(), transfers.end()));
}

void CheckedCopy(void* to, const void* from) { std::memcpy(to, from, cuda::kChunk); }

Status EmulatedDevice::Allocate(size_t bytes, cuda::MemoryKind kind,
                                std::shared_ptr<void>& memory) {
  void* data = nullptr;
  {
    const std::lock_guard lock(mutex_);
    if (bytes > capacity - bytes_in_use)
      return OutOfMemory("{} bytes of GPU memory: out of memory", bytes);
    data = std::memset(std::malloc(bytes), 0xA5, bytes);
    allocations_[static_cast<std::byte*>(data)] = {bytes, kind};
    bytes_in_use += bytes;
  }
  memory.reset(data, [this, bytes](void* own) {
    const std::lock_guard lock(mutex_);
    allocations_.erase(static_cast<std::byte*>(own));
    bytes_in_use -= bytes;
    std::free(own);
  });
  return {};
}

std::shared_ptr<void> EmulatedDevice::Pin(std::span<std::byte> memory) {
  const std::lock_guard lock(mutex_);
  for (const auto& [first, allocation] : allocations_) {
    if (cuda::Overlap(memory, {first, allocation.bytes})) return nullptr;
  }
  allocations_[memory.data()] = {memory.size(), cuda::MemoryKind::kPinnedHost};
  return {memory.data(), [this](void* own) {
            const std::lock_guard held(mutex_);
            allocations_.erase(static_cast<std::byte*>(own));
          }};
}

bool EmulatedDevice::IsPinned(std::span<const std::byte> memory) {
  const std::lock_guard lock(mutex_);
  return IsWithin(cuda::MemoryKind::kPinnedHost, memory.data(), memory.size());
}

bool EmulatedDevice::IsWithin(cuda::MemoryKind kind, const void* data, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(data);
  auto found = allocations_.upper_bound(first);
  if (found == allocations_.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second.bytes && found->second.kind == kind;
}

Status EmulatedDevice::Start(const cuda::Transfer& transfer) {
  const bool from = IsOnDevice(transfer.from, transfer.bytes);
  const bool to = IsOnDevice(transfer.to, transfer.bytes);
  if (!from && !to) return Unsupported("neither end of a copy is within an allocation");
  if (from != to) {
    bytes_crossed += transfer.bytes;
    host_ends.insert(from ? transfer.to : transfer.from);
  }
  std::memcpy(transfer.to, transfer.from, transfer.bytes);
  return {};
}

Status EmulatedDevice::Launch(int64_t blocks, int threads, size_t shared_bytes,
                              void (*run)(const void*), const void* kernel) {
  if (fail_launches) return Unsupported("the launch failed");
  if (blocks < 1 || blocks > INT32_MAX) return Unsupported("a grid of {} blocks", blocks);
  if (shared_bytes > settings.shared_bytes) return Unsupported("too much shared memory");
  if (skip_launches) return {};
  const char* broken_rule = nullptr;
  __asan_poison_memory_region(host_only.data(), host_only.size());
  // Backwards, since a GPU promises no order.
  for (auto block = static_cast<int32_t>(blocks); block-- > 0 && broken_rule == nullptr;) {
    broken_rule = RunBlock(block, threads, shared_bytes, [&] { run(kernel); });
  }
  __asan_unpoison_memory_region(host_only.data(), host_only.size());
  return broken_rule == nullptr ? Status() : Unsupported("{}", broken_rule);
}

// Earlier kernels may still be writing all that is not constant.
template <typename Kernel>
void EmulatedDevice::HideUntilAwaited(const Kernel& kernel) {
  if (fail_launches || skip_launches) return;
  std::vector<const void*> pointers = {kernel.data.bytes};
  if (!kernel.has_constant_weights) pointers.push_back(kernel.output.channels);
  const auto& output = kernel.output;
  if constexpr (requires { output.results.data; }) {
    pointers.push_back(output.results.data);
  } else {
    pointers.push_back(output.results);
  }
  if constexpr (requires { output.tail; }) pointers.push_back(output.tail.other);
  if constexpr (requires { output.rows; }) pointers.push_back(output.rows.scales);
  std::vector<std::span<const std::byte>> hidden;
  for (const void* pointer : pointers) {
    if (pointer == nullptr) continue;
    const auto& [first, allocation] =
        *std::prev(allocations_.upper_bound(static_cast<const std::byte*>(pointer)));
    __asan_poison_memory_region(first, allocation.bytes);
    hidden.emplace_back(first, allocation.bytes);
  }
  Blocks().when_awaited = [hidden] {
    for (const auto bytes : hidden) __asan_unpoison_memory_region(bytes.data(), bytes.size());
  };
}

template <typename Kernel>
Status EmulatedDevice::Start(const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096,
                "parameters are copied to the GPU");
  if constexpr (requires { kernel.grid.steps; }) HideUntilAwaited(kernel);
  return Launch(
      cuda::BlocksOf(kernel), cuda::ThreadsOf<Kernel>(), cuda::SharedBytesOf(kernel),
      [](const void* own) { cuda::RunThread(*static_cast<const Kernel*>(own)); }, &kernel);
}

Status EmulatedDevice::Execute(std::span<const cuda::Command> commands) {
  const std::lock_guard lock(mutex_);
  for (const cuda::Command& command : commands) {
    commands_seen.insert(command.index());
    OCTAVO_TRY(std::visit([this](const auto& one) { return Start(one); }, command));
  }
  return {};
}

}  // namespace octavo::testing
