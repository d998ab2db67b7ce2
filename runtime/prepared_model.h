// The second stage of the runtime: a model with a call bound to every node and its weights packed.
//
// It lives in memory that the caller owns, never changes, and may be shared by any number of
// interpreters on any threads. The model's bytes and the back ends must outlive it.

#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/backend.h"
#include "runtime/model.h"
#include "runtime/status.h"

namespace octavo {

// Hears of each step as its call is bound, but not while the need is being measured.
class StepObserver {
 public:
  virtual void Bound(const ModelNode& first, const BoundCall& call) = 0;

 protected:
  ~StepObserver() = default;
};

struct PrepareOptions {
  // In order of preference; the reference usually comes last.
  Span<const Backend* const> backends;
  int threads = 1;
  // False gives each node a step of its own, so that an observer can see every tensor.
  bool fuse = true;
  // A run leaves its inputs as they were. False lets it reuse their memory, as the file's plan
  // does, for the smallest arena.
  bool keep_inputs = true;
  // A model of fewer multiply-accumulates than this keeps to one thread. Below some 50 µs, two
  // cores that share no cache are slower than one: twice as slow at 20 µs, on two Zen 4 dies.
  int64_t min_parallel_macs = 12'000'000;
  StepObserver* observer = nullptr;
};

// One bound call: a node, or a fused run of them.
struct Step {
  Status (*run)(const void* call, const Frame& frame);
  const void* call;
  const Backend* backend;
  int32_t first_node;
  int32_t node_count;
};

// How many of the threads are worth using for a model of this size.
int UsefulThreads(const Model& model, const PrepareOptions& options);

class PreparedModel {
 public:
  // The exact size of the memory that Prepare needs with the same options.
  static Status Measure(const Model& model, const PrepareOptions& options, size_t& bytes);
  // `memory` is aligned to kArenaAlignment. On failure `prepared` is unchanged.
  static Status Prepare(const Model& model, const PrepareOptions& options, Span<std::byte> memory,
                        PreparedModel& prepared);

  // One without steps, which only tells its model and what an interpreter needs.
  static PreparedModel Outline(const Model& model, size_t interpreter_bytes) {
    PreparedModel outline;
    outline.model_ = model;
    outline.arena_bytes_ = interpreter_bytes;
    return outline;
  }

  bool is_outline() const { return kBuildsOpenShapes && offsets_ == nullptr; }

  const Model& model() const { return model_; }
  Span<const Step> steps() const { return {steps_, step_count_}; }
  // Arena offsets by TensorId. They differ from the file's for fused nodes and kept inputs.
  const uint32_t* offsets() const { return offsets_; }
  size_t scratch_offset() const {
    return static_cast<size_t>(AlignUp(arena_bytes_, kArenaAlignment));
  }
  // The exact size of the memory that each interpreter needs: arena, state and scratch.
  size_t interpreter_bytes() const {
    return scratch_bytes_ == 0 ? static_cast<size_t>(arena_bytes_)
                               : scratch_offset() + scratch_bytes_;
  }

 private:
  friend class Binding;

  Status Build(const PrepareOptions& options, BumpAllocator& allocator);
  void PlanAgain(Span<PlannedTensor> tensors, bool keep_inputs);
  void UseStoredPlan(bool keep_inputs);

  Model model_;
  Step* steps_ = nullptr;
  uint32_t* offsets_ = nullptr;
  uint64_t arena_bytes_ = 0;
  uint32_t scratch_bytes_ = 0;
  uint32_t step_count_ = 0;
};

// Checks the alignment and size of a buffer of the caller's. `purpose` names it in the message.
Status CheckMemory(const char* purpose, Span<const std::byte> memory, uint64_t need);

}  // namespace octavo
