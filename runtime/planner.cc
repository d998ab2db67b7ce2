#include "runtime/planner.h"

#include <algorithm>

#include "runtime/operator.h"

namespace octavo {
namespace {

constexpr uint32_t kUnplaced = UINT32_MAX;

// Heapsort of the indices kept in one field of the first `count` tensors.
template <typename Less>
void SortSlots(Span<PlannedTensor> tensors, size_t count, int32_t PlannedTensor::* slot,
               const Less& less) {
  const auto sift = [&](size_t root, size_t end) {
    for (size_t child = 2 * root + 1; child < end; root = child, child = 2 * root + 1) {
      if (child + 1 < end && less(tensors[child].*slot, tensors[child + 1].*slot)) ++child;
      if (!less(tensors[root].*slot, tensors[child].*slot)) return;
      std::swap(tensors[root].*slot, tensors[child].*slot);
    }
  };
  for (size_t root = count / 2; root-- > 0;) sift(root, count);
  for (size_t end = count; end-- > 1;) {
    std::swap(tensors[0].*slot, tensors[end].*slot);
    sift(0, end);
  }
}

}  // namespace

int32_t SharedPosition(const NodeView& node, int input) {
  const Family& family = *node.op().family;
  // State can change while a view of it is still needed, so reading it makes a copy.
  if (node.input(input).kind != TensorKind::kActivation) return kScattered;
  if (family.aliasing == Aliasing::kView) return input == 0 ? 0 : kScattered;
  if (family.input_position == nullptr) return kScattered;
  const int32_t position = family.input_position(node, input);
  return position % static_cast<int32_t>(kModelAlignment) == 0 ? position : kScattered;
}

bool IsView(const NodeView& node) {
  const Aliasing aliasing = node.op().family->aliasing;
  return (aliasing == Aliasing::kView || aliasing == Aliasing::kPart) &&
         SharedPosition(node, 0) != kScattered;
}

bool MayOverwrite(const NodeView& node, const TensorView& tensor) {
  if (node.op().family->aliasing != Aliasing::kInPlace) return false;
  const TensorView output = node.output(0);
  return tensor.present() && tensor.kind == TensorKind::kActivation &&
         tensor.elements() == output.elements() && tensor.bytes() == output.bytes();
}

Planner::Location Planner::Locate(TensorId id) const {
  Location location{static_cast<int32_t>(id), tensors_[Index(id)].start};
  while (tensors_[location.owner].owner >= 0) {
    location.start += tensors_[location.owner].block_start;
    location.owner = tensors_[location.owner].owner;
  }
  return location;
}

void Planner::Join(int32_t index, Location location) {
  tensors_[index].owner = location.owner;
  tensors_[index].block_start = location.start;
  PlannedTensor& owner = tensors_[location.owner];
  owner.last_use = std::max(owner.last_use, tensors_[index].last_use);
}

bool Planner::MayTakeOver(const NodeView& node, const TensorView& input) const {
  if (!MayOverwrite(node, input)) return false;
  const Location location = Locate(input.id);
  const PlannedTensor& owner = tensors_[location.owner];
  // The owner's lifetime covers its views too, so this waits for all of them.
  if (owner.last_use != tensors_[Index(node.output(0).id)].first_use) return false;
  // Taking over a part would keep the whole block alive, and might overwrite another operand.
  if (owner.bytes != input.bytes()) return false;
  for (int i = 0; i < node.input_count(); ++i) {
    const TensorView other = node.input(i);
    if (other.present() && !other.is_constant() && Locate(other.id).owner == location.owner &&
        !MayOverwrite(node, other)) {
      return false;
    }
  }
  return true;
}

void Planner::Share(const NodeView& node) {
  const Aliasing aliasing = node.op().family->aliasing;
  if (aliasing != Aliasing::kView && aliasing != Aliasing::kInPlace) return;
  for (int i = 0; i < node.input_count(); ++i) {
    const TensorView input = node.input(i);
    if (SharedPosition(node, i) == 0 || MayTakeOver(node, input)) {
      return Join(static_cast<int32_t>(node.output(0).id), Locate(input.id));
    }
  }
}

void Planner::SharePart(const NodeView& node) {
  if (node.op().family->aliasing != Aliasing::kPart || !IsView(node)) return;
  const int32_t position = SharedPosition(node, 0);
  const Location input = Locate(node.input(0).id);
  Join(static_cast<int32_t>(node.output(0).id), {input.owner, input.start - position});
}

// Blocks are placed by their first use, so the earliest input's block widens to hold the output.
void Planner::ShareWhole(const NodeView& node) {
  if (node.op().family->aliasing != Aliasing::kWhole) return;
  const auto fills_its_block = [&](int i) {
    return SharedPosition(node, i) != kScattered &&
           tensors_[Locate(node.input(i).id).owner].bytes == node.input(i).bytes();
  };
  int32_t owner = INT32_MAX;
  int first = -1;
  for (int i = 0; i < node.input_count(); ++i) {
    if (!fills_its_block(i) || Locate(node.input(i).id).owner >= owner) continue;
    owner = Locate(node.input(i).id).owner;
    first = i;
  }
  if (first < 0) return;
  const int32_t shift = SharedPosition(node, first);
  tensors_[owner].start += shift;
  tensors_[owner].bytes = static_cast<uint32_t>(node.output(0).bytes());
  for (PlannedTensor& tensor : tensors_.subspan(owner, Index(node.output(0).id) - owner)) {
    if (tensor.owner == owner) tensor.block_start += shift;
  }
  for (int i = 0; i < node.input_count(); ++i) {
    if (i == first || !fills_its_block(i)) continue;
    Join(Locate(node.input(i).id).owner, {owner, static_cast<uint32_t>(SharedPosition(node, i))});
  }
  Join(static_cast<int32_t>(node.output(0).id), {owner, 0});
}

// The links skip dead tensors in runs, so the cost follows the number of tensors alive at once
// and not the length of the model.
size_t Planner::CollectPlacedNeighbours(int32_t index) {
  const PlannedTensor& tensor = tensors_[index];
  size_t count = 0;
  const auto collect = [&](int32_t other) {
    if (tensors_[other].offset != kUnplaced) tensors_[count++].neighbour = other;
  };
  for (int32_t other = index - 1; other >= 0;) {
    if (tensors_[other].last_use < tensor.first_use) {
      other = tensors_[other].outlived_by;
    } else {
      collect(other--);
    }
  }
  const auto end = static_cast<int32_t>(tensors_.size());
  for (int32_t other = index + 1; other < end && tensors_[other].first_use <= tensor.last_use;) {
    collect(other++);
  }
  return count;
}

// Each tensor in turn takes the lowest gap between those alive beside it.
uint64_t Planner::PlaceInOrder(Order order) {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    tensors_[i].offset = kUnplaced;
    tensors_[i].order = static_cast<int32_t>(i);
  }
  SortSlots(tensors_, tensors_.size(), &PlannedTensor::order, [&](int32_t a, int32_t b) {
    if (order == Order::kLargestFirst && tensors_[a].bytes != tensors_[b].bytes) {
      return tensors_[a].bytes > tensors_[b].bytes;
    }
    return order == Order::kLatestFirst ? a > b : a < b;
  });
  uint64_t arena_bytes = 0;
  for (const PlannedTensor& slot : tensors_) {
    PlannedTensor& tensor = tensors_[slot.order];
    if (tensor.owner >= 0) continue;
    const size_t neighbours = CollectPlacedNeighbours(slot.order);
    SortSlots(tensors_, neighbours, &PlannedTensor::neighbour,
              [&](int32_t a, int32_t b) { return tensors_[a].offset < tensors_[b].offset; });
    uint64_t offset = 0;
    for (size_t i = 0; i < neighbours; ++i) {
      const PlannedTensor& other = tensors_[tensors_[i].neighbour];
      if (offset + tensor.bytes <= other.offset) break;
      offset = std::max(offset, AlignUp(uint64_t{other.offset} + other.bytes, kArenaAlignment));
    }
    tensor.offset = static_cast<uint32_t>(offset);
    arena_bytes = std::max(arena_bytes, offset + tensor.bytes);
  }
  return arena_bytes;
}

uint64_t Planner::Place() {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    int32_t earlier = static_cast<int32_t>(i) - 1;
    while (earlier >= 0 && tensors_[earlier].last_use <= tensors_[i].last_use) {
      earlier = tensors_[earlier].outlived_by;
    }
    tensors_[i].outlived_by = earlier;
  }
  // No one order is best for every graph, and trying a few costs little.
  Order best_order = Order::kLargestFirst;
  uint64_t best_bytes = UINT64_MAX;
  for (const Order order : {Order::kLargestFirst, Order::kEarliestFirst, Order::kLatestFirst}) {
    const uint64_t bytes = PlaceInOrder(order);
    if (bytes < best_bytes) {
      best_order = order;
      best_bytes = bytes;
    }
  }
  PlaceInOrder(best_order);
  for (PlannedTensor& tensor : tensors_) {
    if (tensor.owner >= 0) tensor.offset = tensors_[tensor.owner].offset + tensor.block_start;
  }
  for (PlannedTensor& tensor : tensors_) tensor.offset += tensor.start;
  return best_bytes;
}

}  // namespace octavo
