#include "runtime/open/branches.h"

#include <algorithm>

#include "runtime/ops/logic.h"

namespace octavo {
namespace {

constexpr int kMaxDepth = 16;  // Deeper branches compute both sides.

TensorView ConditionOf(const Model& model, int32_t guard) { return model.node(guard / 2).input(0); }

}  // namespace

int Branches::Depth(Guard guard) const { return guard == kAlways ? 0 : 1 + Depth(Outer(guard)); }

// An `If` with several results is several nodes with one condition.
bool Branches::AreAlike(const Model& model, Guard first, Guard second) const {
  return first == second || (first != kAlways && second != kAlways && first % 2 == second % 2 &&
                             ConditionOf(model, first).id == ConditionOf(model, second).id &&
                             AreAlike(model, Outer(first), Outer(second)));
}

// The innermost guard that holds whenever either does.
Branches::Guard Branches::Common(const Model& model, Guard first, Guard second) const {
  if (first == kUnread || second == kUnread) return std::max(first, second);
  while (!AreAlike(model, first, second)) {
    Guard& deeper = Depth(first) > Depth(second) ? first : second;
    deeper = Outer(deeper);
  }
  return first;
}

bool Branches::Find(const Model& model, BumpAllocator& allocator) {
  auto* readers = allocator.Allocate<Guard>(model.tensor_count());  // When each tensor is read.
  guards_ = allocator.Allocate<Guard>(model.node_count());
  if (guards_ == nullptr) return false;
  std::fill_n(readers, model.tensor_count(), kUnread);
  for (const TensorId id : model.outputs()) readers[Index(id)] = kAlways;
  for (int index = model.node_count(); index-- > 0;) {
    const ModelNode node = model.node(index);
    Guard guard = node.op().family->writes_state ? kAlways : kUnread;
    for (const TensorId id : node.output_ids()) guard = Common(model, guard, readers[Index(id)]);
    guard = std::max(guard, kAlways);
    for (Guard own = guard; own != kAlways; own = Outer(own)) {
      const TensorView condition = ConditionOf(model, own);
      if (model.placement(condition.id).first_use >= index) guard = Outer(own);  // Not known yet.
    }
    guards_[index] = guard;
    const bool branches = &node.op() == &ops::kBranch && Depth(guard) < kMaxDepth &&
                          node.input(0).kind == TensorKind::kActivation &&
                          node.input(0).shape.rank() == 0;
    for (int i = 0; i < node.input_count(); ++i) {
      const TensorId id = node.input_ids()[i];
      if (id == kNoTensor) continue;
      const Guard own = branches && i > 0 ? 2 * index + (i == ops::kIfFalse ? 1 : 0) : guard;
      readers[Index(id)] = Common(model, readers[Index(id)], own);
    }
  }
  return true;
}

bool Branches::IsNeeded(const Model& model, int node, const Frame& frame) const {
  for (Guard guard = guards_[node]; guard != kAlways; guard = Outer(guard)) {
    if ((*frame.Read<uint8_t>(ConditionOf(model, guard)) != 0) == (guard % 2 == 1)) return false;
  }
  return true;
}

}  // namespace octavo
