// The calls of one interpreter of an OpenModel, bound for its present extents.
//
// It works in memory that the caller owns and allocates nothing. It has one step for each node:
// those of fused followers do nothing, so that a step keeps its index when the extents change.

#pragma once

#include "runtime/interpreter.h"
#include "runtime/open/open_model.h"

namespace octavo {

class Binding final : OpenModel::Listener {
 public:
  Binding() = default;
  Binding(const Binding&) = delete;  // The interpreter and the steps point into it.
  Binding& operator=(const Binding&) = delete;

  static uint64_t BytesFor(const OpenModel& model);

  // `memory` holds that many bytes and is aligned to kArenaAlignment. It starts at the stored
  // extents, or the bounds where those are less.
  Status Create(const OpenModel& model, Span<std::byte> memory, Executor* executor,
                Interpreter& interpreter);

  // Its model has the present shapes.
  const PreparedModel& prepared() const { return prepared_; }
  const OpenShapes& shapes() const { return model_->shapes(); }
  Span<const int32_t> extents() const { return extents_; }

  // Takes an extent for each axis, and ignores those of counts. State stays, and inputs must be
  // written again. On failure the extents stay as they were.
  Status Resize(Span<const int32_t> extents);

 private:
  // A step that depends on values goes through one of these.
  struct Control {
    Binding* binding;
    int32_t node;
    int32_t counted_axis;  // Or -1.
    BoundCall bound;
  };

  // Where each part of the memory starts. They are null while the need is being measured.
  struct Layout {
    Layout(const OpenModel& model, BumpAllocator& allocator);

    std::byte* workspace;
    int32_t* extents;
    bool* passed;
    Step* steps;
    Control* controls;
    std::byte* calls;
    std::byte* arena;
  };

  Status SetShapes(Span<const int32_t> extents);
  Status Bind(Span<const int32_t> extents);
  void Bound(int node, const Backend* backend, const BoundCall& call) override;
  static Status RunControlled(const void* call, const Frame& frame);

  const OpenModel* model_ = nullptr;
  OpenModel::Workspace workspace_;
  Span<int32_t> extents_;
  // For each choice of extents, if those are few: whether it has passed the checks already.
  Span<bool> passed_;
  Span<std::byte> calls_;
  Control* controls_ = nullptr;  // By node, if the model follows its data.
  PreparedModel prepared_;
};

}  // namespace octavo
