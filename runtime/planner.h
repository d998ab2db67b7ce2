// The memory planner: gives each tensor an arena offset, reusing the space of dead ones.
//
// The converter runs it to fill in the file, and the runtime runs it again when a back end fuses
// nodes. It uses no heap: its working space is in the array that the caller passes.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/node.h"
#include "runtime/tensor.h"

namespace octavo {

// A cache line, and the widest vector.
inline constexpr size_t kArenaAlignment = 64;

constexpr uint64_t AlignUp(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// The activation that the node's output is a view of, or kNoTensor.
TensorId ViewedInput(const NodeView& node);

// Whether the node's output may take the place of `tensor`, if that dies at this node.
bool MayOverwrite(const NodeView& node, const TensorView& tensor);

struct PlannedTensor {
  // The caller fills these in. Times are inclusive, and in any unit that keeps their order.
  uint32_t bytes = 0;
  int32_t first_use = 0;
  int32_t last_use = 0;

  uint32_t offset = 0;  // The result.

  // Working space, which the caller leaves at these values.
  int32_t owner = -1;        // The tensor whose memory this one shares.
  int32_t outlived_by = -1;  // The nearest earlier tensor that dies later.
  int32_t order = 0;         // Not about this tensor: one slot of the placement order.
  int32_t neighbour = 0;     // Likewise, one slot of a list of placed neighbours.
};

// Tensors are indexed by TensorId, which must be in order of first use.
class Planner {
 public:
  explicit Planner(std::span<PlannedTensor> tensors) : tensors_(tensors) {}

  // Lets a node's output share an input's memory, if its operator allows. Call in node order,
  // for nodes that run unfused.
  void Share(const NodeView& node);

  // Assigns the offsets, and returns the size of the arena. Past kMaxArenaBytes the offsets are
  // meaningless.
  uint64_t Place();

 private:
  enum class Order : uint8_t { kLargestFirst, kEarliestFirst, kLatestFirst };

  int32_t OwnerOf(TensorId id) const;
  uint64_t PlaceInOrder(Order order);
  size_t CollectPlacedNeighbours(int32_t index);

  std::span<PlannedTensor> tensors_;
};

}  // namespace octavo
