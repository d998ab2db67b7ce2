// What the back end needs of a GPU. The real one is in gpu.cu, and the tests emulate another.

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "kernels/cuda/commands/all.h"
#include "runtime/status.h"

namespace octavo::cuda {

using Stream = void*;  // A caller's cudaStream_t.

enum class MemoryKind : uint8_t { kDevice, kPinnedHost };

inline bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

// Commands made ready to run many times.
class Recording {
 public:
  virtual ~Recording() = default;
};

// Runs what it is given in order, while the host goes on. One thread uses it at a time.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual Status Enqueue(std::span<const Command> commands) = 0;
  // Runs nothing. The commands use only the device's memory.
  virtual Status Record(std::span<const Command> commands,
                        std::unique_ptr<Recording>& recording) = 0;
  virtual Status Replay(const Recording& recording) = 0;
  virtual Status Wait() = 0;

  // What this is given next waits for all that the stream has so far, and the other way round.
  virtual Status Follow(Stream stream) = 0;
  virtual Status Precede(Stream stream) = 0;
};

struct DeviceTraits {
  int multiprocessors;
  size_t shared_bytes;  // The most for one block.

  // A batch is cut into slices of at least this much input, whose copies overlap the others' work.
  size_t slice_bytes = size_t{512} << 10;
  int most_slices = 4;

  // The weights that one multiprocessor reads in the time of a launch: on an H100, 36 us for a
  // megabyte against about 2.5. A recurrent node with more spreads each step over many.
  size_t launch_bytes = size_t{64} << 10;

  bool overlaps_kernels = false;  // A kernel may start before the one before it has ended.
  bool has_warpgroups = false;    // Hopper's matrix instructions for four warps.

  // For checks. Products take the tile of this index wherever it exists and fits, and it
  // sets the teams of attention and of row passes whatever their number.
  std::optional<int> tile = {};
  // False gives each tensor an allocation of its own, so that a checker of memory sees its ends.
  bool packs_tensors = true;
};

// Any threads may call it at once.
class Device {
 public:
  virtual DeviceTraits traits() const = 0;
  // Aligned to at least kChunk. The memory is freed with the last copy of the pointer.
  virtual Status Allocate(size_t bytes, MemoryKind kind, std::shared_ptr<void>& memory) = 0;
  // Page-locks whole pages of the host's until the last copy of the result goes. Null if it cannot.
  virtual std::shared_ptr<void> Pin(std::span<std::byte> memory) = 0;
  // Whether the host's memory lies within one pinned range, whoever pinned it.
  virtual bool IsPinned(std::span<const std::byte> memory) = 0;
  virtual Status MakeQueue(const DeviceTraits& traits, std::unique_ptr<Queue>& queue) = 0;
  // Fails if the memory is another GPU's, whose streams this one's do not follow.
  virtual Status CheckOwner(const void* memory) = 0;
  // On a caller's stream, and waits for that. The GPU is the one that has the memory.
  virtual Status Copy(std::span<const Transfer> transfers, Stream stream) = 0;

 protected:
  ~Device() = default;
};

inline constexpr int kMaxGpus = 16;

// Null if that GPU can be used. The first call starts the driver, which can take a second.
const char* WhyNoGpu(int ordinal);
// Only if WhyNoGpu is null.
Device& Gpu(int ordinal);

}  // namespace octavo::cuda
