// What translators build with.

#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/device.h"
#include "runtime/backend.h"

namespace octavo::cuda {

// What translators build with. After a failed allocation it gives null pointers, and the program
// is dropped without running.
class Assembler {
 public:
  Elements operator[](const TensorView& tensor);  // Null for an omitted operand.
  // A constant must have been seen as a TensorView before. The type is not known.
  Elements operator[](const Operand& operand) {
    return {operand.present() ? addresses_.at(operand.id) : nullptr};
  }
  // Like a constant, but freed once the commands that were added with `once` have run.
  Elements ForSetUp(const TensorView& tensor);

  template <typename T>
  const T* Upload(std::span<const T> values) {
    return static_cast<const T*>(UploadBytes(std::as_bytes(values), memory_));
  }
  void* Reserve(size_t bytes) { return Allocate(bytes, MemoryKind::kDevice, memory_); }
  void* Scratch(size_t bytes);  // For the current node alone, which may ask once.

  // With `once`, it runs when the program is built and not in each run.
  void Add(const Command& command, bool once = false) {
    (once ? set_up_ : commands_).push_back(command);
  }
  Fault fault() const { return fault_; }

 private:
  friend class Program;
  using Owned = std::vector<std::shared_ptr<void>>;

  explicit Assembler(Device& device) : device_(device) {}
  void* Allocate(size_t bytes, MemoryKind kind, Owned& owner);
  void* UploadBytes(std::span<const std::byte> bytes, Owned& owner);

  Device& device_;
  Status status_;
  Owned memory_;
  Owned set_up_memory_;
  std::map<TensorId, void*> addresses_;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
  std::vector<Command> set_up_;
  std::vector<Command> commands_;
  Fault fault_ = {};
};

}  // namespace octavo::cuda
