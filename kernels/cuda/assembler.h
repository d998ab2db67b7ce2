// What translators build a program with: memory, and a list of commands.
//
// After a failed allocation it gives null pointers, and the program is dropped without running.

#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cuda/cache.h"
#include "kernels/cuda/device.h"
#include "runtime/backend.h"
#include "runtime/ops/common.h"

namespace octavo::cuda {

class Assembler {
 public:
  const DeviceTraits& traits() const { return traits_; }

  const TensorView& tensor(const Operand& operand) const { return tensors_.at(operand.id); }
  // Null for an omitted operand.
  Elements operator[](const TensorView& tensor);
  Elements operator[](const Operand& operand) {
    return operand.present() ? (*this)[tensor(operand)] : Elements();
  }
  // Like a constant, but freed once the commands that were added with `once` have run.
  Elements ForSetUp(const TensorView& tensor);

  template <typename T>
  const T* Upload(std::span<const T> values) {
    return static_cast<const T*>(UploadBytes(std::as_bytes(values)));
  }
  template <typename T>
  const T* Upload(const std::vector<T>& values) {
    return Upload(std::span(values));
  }
  const Multiplier* UploadMultipliers(const NodeView& node) {
    return reinterpret_cast<const Multiplier*>(Upload(node.get(ops::kMultipliers)));
  }
  void* Reserve(size_t bytes);
  // For the current node alone, which may ask once for each purpose.
  void* Scratch(size_t bytes, const char* purpose = "scratch");
  // Scratch that the next node with the same purpose and key finds as it was left. For any other,
  // `fill(memory)` must add the commands that write it. The key names the tensors that they read.
  template <typename Fill>
  void* Derive(const char* purpose, const std::string& key, size_t bytes, const Fill& fill) {
    auto& [last_key, memory] = derived_[purpose];
    if (std::exchange(last_key, key) != key) fill(memory = Scratch(bytes, purpose));
    return memory;
  }

  // Memory that depends only on constants and the key. If no program has it yet, `fill(memory)`
  // must add the commands that write it, with `once`.
  template <typename Fill>
  void* Pack(std::string key, size_t bytes, const Fill& fill) {
    const auto [memory, is_new] = Share(cache_[std::move(key)].second, bytes, MemoryKind::kDevice);
    if (is_new) fill(memory);
    return memory;
  }
  // The result of `compute`, which is slow and likewise depends only on those.
  template <typename Compute, typename T = std::invoke_result_t<Compute>>
  const T& Remember(std::string key, const Compute& compute) {
    Cache::Entry& entry = cache_[std::move(key)].second;
    std::shared_ptr<void> thing = entry.thing.lock();
    if (!thing) entry.thing = thing = std::make_shared<T>(compute());
    return *static_cast<const T*>(held_.emplace_back(std::move(thing)).get());
  }

  // With `once`, it runs when the program is built and not in each run.
  void Add(const Command& command, bool once = false) {
    (once ? set_up_ : commands_).push_back(command);
  }
  Fault fault() const { return fault_; }

 private:
  friend class Program;
  using Held = std::vector<std::shared_ptr<void>>;

  struct Shared {
    void* memory;
    bool is_new;
  };

  Assembler(Device& device, const DeviceTraits& traits, Cache& cache, int slice)
      : device_(device), traits_(traits), cache_(cache), slice_(slice) {}

  std::shared_ptr<void> Allocate(size_t bytes, MemoryKind kind);
  Shared Share(Cache::Entry& entry, size_t bytes, MemoryKind kind);
  // Memory that holds nothing between runs. The programs of one slice run in turn, so they share
  // it.
  void* Workspace(const char* purpose, size_t bytes, MemoryKind kind = MemoryKind::kDevice);
  void* UploadBytes(std::span<const std::byte> bytes);

  Device& device_;
  DeviceTraits traits_;
  Cache& cache_;
  int slice_;
  Status status_;
  Held held_;
  std::map<TensorId, std::shared_ptr<void>> for_set_up_;
  std::map<TensorId, TensorView> tensors_;
  std::map<TensorId, void*> addresses_;
  std::map<std::string, std::pair<std::string, void*>> derived_;
  std::vector<Command> set_up_;
  std::vector<Command> commands_;
  Fault fault_ = {};
};

}  // namespace octavo::cuda
