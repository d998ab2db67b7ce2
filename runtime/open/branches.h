// Finds the nodes that only one side of a `branch` node needs, so that a run can skip them.

#pragma once

#include "runtime/backend.h"

namespace octavo {

// Its table is in the caller's memory, and copies share it.
class Branches {
 public:
  // False if the allocator ran out.
  bool Find(const Model& model, BumpAllocator& allocator);

  bool IsConditional(int node) const { return guards_[node] != kAlways; }
  bool RunTogether(int node, int other) const { return guards_[node] == guards_[other]; }
  // The nodes before it have had their turn.
  bool IsNeeded(const Model& model, int node, const Frame& frame) const;

 private:
  // Twice the index of a `branch` node, plus 1 for its false side. That node may have one in turn.
  using Guard = int32_t;
  static constexpr Guard kAlways = -1;
  static constexpr Guard kUnread = -2;

  Guard Outer(Guard guard) const { return guards_[guard / 2]; }
  int Depth(Guard guard) const;
  bool AreAlike(const Model& model, Guard first, Guard second) const;
  Guard Common(const Model& model, Guard first, Guard second) const;

  Guard* guards_ = nullptr;  // By node.
};

}  // namespace octavo
