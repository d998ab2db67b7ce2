// What the back end needs of a GPU. The real one is in gpu.cu, and the tests emulate another.

#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "kernels/cuda/commands/all.h"
#include "runtime/status.h"

namespace octavo::cuda {

enum class MemoryKind : uint8_t { kDevice, kPinnedHost };

// Commands made ready to run many times. One thread replays it at a time.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual Status Replay() = 0;  // Returns when all have finished.
};

// Any threads may call it at once.
class Device {
 public:
  // Aligned to at least kChunk. The memory is freed with the last copy of the pointer.
  virtual Status Allocate(size_t bytes, MemoryKind kind, std::shared_ptr<void>& memory) = 0;
  // Runs the commands in order, and waits for them.
  virtual Status Execute(std::span<const Command> commands) = 0;
  // The host's side of each transfer is pinned memory.
  virtual Status Record(std::span<const Command> commands,
                        std::unique_ptr<Recording>& recording) = 0;

  // False gives each tensor an allocation of its own, so that a checker of memory sees its ends.
  virtual bool packs_tensors() const { return true; }

 protected:
  ~Device() = default;
};

// Null if a GPU can be used. The first call starts the driver, which can take a second.
const char* WhyNoGpu();
// Only if WhyNoGpu() is null.
Device& Gpu();

}  // namespace octavo::cuda
