// The second stage of the runtime where shapes are open: weights packed, and the arena planned,
// for all extents up to some bounds. The calls depend on the extents, so each Binding makes its
// own.
//
// It lives in memory that the caller owns, never changes, and may be shared by any threads.

#pragma once

#include "runtime/open/branches.h"
#include "runtime/open/pack_table.h"
#include "runtime/open/sized_model.h"
#include "runtime/prepared_model.h"

namespace octavo {

struct OpenOptions {
  PrepareOptions prepare;
  // The largest extent of each axis. That of a count is ignored.
  Span<const int32_t> bounds;
  // Tiled kernels may need more scratch and tables at some extent than at those that are measured,
  // and would then be passed over. This doubles both.
  bool spare_memory = true;
  // False runs both sides of each branch, and trims nothing, so that an observer sees every node.
  bool follow_data = true;
};

// Whether a run has to look at values, for a count or a branch.
bool DependsOnData(const Model& model);

class OpenModel {
 public:
  struct Need {
    uint64_t bytes = 0;
    bool exact = false;  // Otherwise working it out takes that much memory first.
  };

  // `memory` is aligned to kArenaAlignment. The model is prepared if `need` is then exact and no
  // more than its size; otherwise call again with that many bytes.
  Status Prepare(const Model& model, const OpenOptions& options, Span<std::byte> memory,
                 Need& need);

  const Model& model() const { return model_; }
  const OpenShapes& shapes() const { return shapes_; }
  Span<const int32_t> bounds() const { return bounds_; }
  const PackTable& packs() const { return packs_; }
  // The exact size of the memory that each Binding needs.
  size_t binding_bytes() const;

 private:
  friend class Binding;

  enum class NodeState : uint8_t { kValid, kEmpty, kInvalid };

  // The working memory for binding at some extents.
  struct Workspace {
    SizedModel sized;
    NodeState* states = nullptr;  // By node.
  };

  // Hears of each step. The back end is null for a node that is not valid.
  class Listener {
   public:
    virtual void Bound(int node, const Backend* backend, const BoundCall& call) = 0;

   protected:
    ~Listener() = default;
  };
  class Probe;

  bool MakeWorkspace(BumpAllocator& allocator, Workspace& workspace) const;
  Status Resize(Span<const int32_t> extents, Workspace& workspace) const;
  Status BindNodes(const Workspace& workspace, PackTable& packs, BumpAllocator& allocator,
                   Listener& listener) const;
  Status ProbeExtents(Workspace& workspace, Span<int32_t> extents);
  Status PlanArena(const Model& largest, Span<PlannedTensor> tensors, Shape* formulas);

  Model model_;
  OpenShapes shapes_;
  PrepareOptions options_;
  Span<const int32_t> bounds_;
  bool follows_data_ = false;
  PackTable packs_;
  Branches branches_;
  // By node: the first of the run that was fused at the bounds. At other extents a kernel may take
  // less of a run, but never more, so one plan of the arena serves all. Nodes of a back end with
  // its own memory count as runs of one.
  int32_t* runs_ = nullptr;
  uint32_t* offsets_ = nullptr;
  size_t remembered_choices_ = 0;  // Of extents. 0 if a Binding checks them each time.
  uint64_t workspace_bytes_ = 0;
  uint64_t call_bytes_ = 0;
  uint64_t arena_bytes_ = 0;
  uint64_t scratch_bytes_ = UINT64_MAX;
};

}  // namespace octavo
