#include "tests/cuda/emulated_device.h"

#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/cuda/kernels/all.h"
#include "tests/cuda/block.h"

// The sanitizer keeps one such stack for each real thread, and a block's threads share one.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "detect_stack_use_after_return=0";
}

namespace octavo::testing {
namespace {

class EmulatedRecording final : public cuda::Recording {
 public:
  EmulatedRecording(cuda::Device& device, std::span<const cuda::Command> commands)
      : device_(device), commands_(commands.begin(), commands.end()) {}

  Status Replay() override { return device_.Execute(commands_); }

 private:
  cuda::Device& device_;
  std::vector<cuda::Command> commands_;
};

}  // namespace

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

const EmulatedDevice::Allocation* EmulatedDevice::Find(const void* data, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(data);
  auto found = allocations_.upper_bound(first);
  if (found == allocations_.begin()) return nullptr;
  --found;
  return first + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

Status EmulatedDevice::Start(const cuda::Transfer& transfer) {
  const Allocation* from = Find(transfer.from, transfer.bytes);
  const Allocation* to = Find(transfer.to, transfer.bytes);
  if (to == nullptr) return Unsupported("a copy goes outside any allocation");
  if (from == nullptr || from->kind != to->kind) bytes_crossed += transfer.bytes;
  std::memcpy(transfer.to, transfer.from, transfer.bytes);
  return {};
}

Status EmulatedDevice::Launch(int64_t blocks, int threads, size_t shared_bytes,
                              void (*run)(const void*), const void* kernel) {
  if (fail_launches) return Unsupported("the launch failed");
  if (blocks < 1 || blocks > INT32_MAX) return Unsupported("a grid of {} blocks", blocks);
  const char* broken_rule = nullptr;
  __asan_poison_memory_region(host_only.data(), host_only.size());
  // Backwards, since a GPU promises no order.
  for (auto block = static_cast<int32_t>(blocks); block-- > 0 && broken_rule == nullptr;) {
    broken_rule = RunBlock(block, threads, shared_bytes, [&] { run(kernel); });
  }
  __asan_unpoison_memory_region(host_only.data(), host_only.size());
  return broken_rule == nullptr ? Status() : Unsupported("{}", broken_rule);
}

template <typename Kernel>
Status EmulatedDevice::Start(const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096,
                "parameters are copied to the GPU");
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

Status EmulatedDevice::Record(std::span<const cuda::Command> commands,
                              std::unique_ptr<cuda::Recording>& recording) {
  const std::lock_guard lock(mutex_);
  for (const cuda::Command& command : commands) {
    const auto* transfer = std::get_if<cuda::Transfer>(&command);
    if (transfer != nullptr && Find(transfer->from, transfer->bytes) == nullptr) {
      return Unsupported("a graph copies from memory that is not pinned");
    }
  }
  ++recordings;
  recording = std::make_unique<EmulatedRecording>(*this, commands);
  return {};
}

}  // namespace octavo::testing
