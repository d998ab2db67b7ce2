// The memory planner: gives each tensor an arena offset, reusing the space of dead ones.
//
// The converter runs it to fill in the file, and the runtime runs it again when a back end fuses
// nodes. It uses no heap: its working space is in the array that the caller passes.

#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/node.h"
#include "runtime/tensor.h"

namespace octavo {

// A cache line, and the widest vector.
inline constexpr size_t kArenaAlignment = 64;

constexpr uint64_t AlignUp(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// Of the file in memory, of each constant in it, and of each offset in the arena.
inline constexpr size_t kModelAlignment = 16;

// Where an input must start, in bytes from the start of the node's output, for the node to have
// nothing of it to move. kScattered if there is no such place.
int32_t SharedPosition(const NodeView& node, int input);

// Whether the node's output is, or is a run of, the bytes of its first input.
bool IsView(const NodeView& node);

// Whether the node's output may take the place of `tensor`, if that dies at this node.
bool MayOverwrite(const NodeView& node, const TensorView& tensor);

struct PlannedTensor {
  // The caller fills these in. Times are inclusive, and in any unit that keeps their order.
  uint32_t bytes = 0;
  int32_t first_use = 0;
  int32_t last_use = 0;

  uint32_t offset = 0;  // The result.

  // Working space, which the caller leaves at these values.
  int32_t owner = -1;        // The earlier tensor whose block of memory this one's lies in.
  uint32_t block_start = 0;  // Where in the owner's block this one's lies.
  uint32_t start = 0;        // Where in its own block it lies. A concatenation widens a block.
  int32_t outlived_by = -1;  // The nearest earlier tensor that dies later.
  int32_t order = 0;         // Not about this tensor: one slot of the placement order.
  int32_t neighbour = 0;     // Likewise, one slot of a list of placed neighbours.
};

// Tensors are indexed by TensorId, which must be in order of first use.
class Planner {
 public:
  explicit Planner(Span<PlannedTensor> tensors) : tensors_(tensors) {}

  // Lets a node's output share an input's memory, if its operator allows. Call in node order,
  // for nodes that run unfused.
  void Share(const NodeView& node);
  // Call these as well to let slices and concatenations share. That saves copies and often
  // memory, but it can cost memory too, since a block lives as long as any of its parts.
  void SharePart(const NodeView& node);
  void ShareWhole(const NodeView& node);

  // Assigns the offsets, and returns the size of the arena. Past kMaxArenaBytes the offsets are
  // meaningless.
  uint64_t Place();

 private:
  enum class Order : uint8_t { kLargestFirst, kEarliestFirst, kLatestFirst };

  struct Location {
    int32_t owner;
    uint32_t start;
  };

  Location Locate(TensorId id) const;
  void Join(int32_t index, Location location);
  bool MayTakeOver(const NodeView& node, const TensorView& input) const;
  uint64_t PlaceInOrder(Order order);
  size_t CollectPlacedNeighbours(int32_t index);

  Span<PlannedTensor> tensors_;
};

}  // namespace octavo
