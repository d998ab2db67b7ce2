#include "runtime/prepared_model.h"

#include <algorithm>

namespace octavo {
namespace {

// The back end that takes the node, or null.
const Backend* BindNode(const Model& model, int index, const PrepareOptions& options,
                        BumpAllocator& allocator, BoundCall& bound) {
  const Family* family = model.node(index).op().family;
  const int fusion_end = options.fuse ? model.node_count() : index + 1;
  for (const Backend* backend : options.backends) {
    for (const Kernel& kernel : backend->kernels) {
      if (kernel.family != family) continue;
      PrepareContext context(model, index, fusion_end, options.threads, allocator);
      if (!kernel.prepare(context)) continue;
      allocator = context.allocator();
      bound = context.bound();
      return backend;
    }
  }
  return nullptr;
}

// In 8-bit multiply-accumulates. The epilogue of one result costs about 16.
int64_t WorkOf(const Model& model, int64_t enough) {
  int64_t work = 0;
  for (int i = 0; i < model.node_count() && work < enough; ++i) {
    const ModelNode node = model.node(i);
    if (node.output_count() == 0) continue;
    const int64_t own = std::min(Macs(node), enough) + int64_t{16} * node.output(0).elements();
    work += own * (ElementBits(node.output(0).type) / 8);
  }
  return work;
}

// The step that runs a node. The times before and after a run, -1 and the node count, map to -1
// and the step count.
int32_t StepOf(Span<const Step> steps, int32_t node) {
  if (node < 0) return -1;
  const auto found = std::partition_point(steps.begin(), steps.end(), [&](const Step& step) {
    return step.first_node + step.node_count <= node;
  });
  return static_cast<int32_t>(found - steps.begin());
}

}  // namespace

int UsefulThreads(const Model& model, const PrepareOptions& options) {
  const int64_t enough = options.min_parallel_macs;
  return options.threads > 1 && WorkOf(model, enough) < enough ? 1 : options.threads;
}

Status CheckMemory(const char* purpose, Span<const std::byte> memory, uint64_t need) {
  if (reinterpret_cast<uintptr_t>(memory.data()) % kArenaAlignment != 0) {
    return InvalidArgument("the memory for {} must be aligned to {} bytes", purpose,
                           kArenaAlignment);
  }
  if (memory.size() >= need) return {};
  return OutOfMemory("{} needs {} bytes, but was given {}", purpose, need, memory.size());
}

Status PreparedModel::Measure(const Model& model, const PrepareOptions& options, size_t& bytes) {
  PreparedModel prepared;
  prepared.model_ = model;
  BumpAllocator allocator({});
  OCTAVO_TRY(prepared.Build(options, allocator));
  bytes = static_cast<size_t>(allocator.used());
  return {};
}

Status PreparedModel::Prepare(const Model& model, const PrepareOptions& options,
                              Span<std::byte> memory, PreparedModel& prepared) {
  constexpr const char* kPurpose = "the prepared model";
  OCTAVO_TRY(CheckMemory(kPurpose, memory, 0));
  PreparedModel result;
  result.model_ = model;
  BumpAllocator allocator(memory);
  OCTAVO_TRY(result.Build(options, allocator));
  OCTAVO_TRY(CheckMemory(kPurpose, memory, allocator.used()));
  prepared = result;
  return {};
}

// Measuring and preparing are this one function, so they cannot disagree.
Status PreparedModel::Build(const PrepareOptions& options, BumpAllocator& allocator) {
  if (options.threads < 1) {
    return InvalidArgument("the thread count is {}, expected at least 1", options.threads);
  }
  const auto tensor_count = static_cast<size_t>(model_.arena_tensor_count());
  steps_ = allocator.Allocate<Step>(model_.node_count());
  offsets_ = allocator.Allocate<uint32_t>(tensor_count);

  uint64_t scratch_bytes = 0;
  PrepareOptions chosen = options;
  chosen.threads = UsefulThreads(model_, options);
  for (int index = 0; index < model_.node_count(); ++step_count_) {
    BoundCall bound;
    const Backend* backend = BindNode(model_, index, chosen, allocator, bound);
    if (backend == nullptr) {
      return AtNode(Unsupported("none of the given back ends has a kernel for it"), model_, index);
    }
    if (steps_ != nullptr) {
      steps_[step_count_] = {bound.run, bound.call, backend, index, bound.node_count};
      if (kBuildsOpenShapes && options.observer != nullptr)
        options.observer->Bound(model_.node(index), bound);
    }
    scratch_bytes = std::max(scratch_bytes, bound.scratch_bytes);
    index += bound.node_count;
  }

  arena_bytes_ = model_.arena_bytes();
  if (step_count_ < static_cast<size_t>(model_.node_count())) {
    if (auto* tensors = allocator.Allocate<PlannedTensor>(tensor_count)) {
      PlanAgain({tensors, tensor_count}, options.keep_inputs);
    }
  } else if (offsets_ != nullptr) {
    UseStoredPlan(options.keep_inputs);
  }
  if (arena_bytes_ > kMaxArenaBytes || scratch_bytes > kMaxArenaBytes ||
      allocator.used() > SIZE_MAX) {
    return Unsupported("an arena of {} bytes with {} of scratch exceeds the limit of {} for each",
                       arena_bytes_, scratch_bytes, kMaxArenaBytes);
  }
  scratch_bytes_ = static_cast<uint32_t>(scratch_bytes);
  return {};
}

// Inputs that are kept move to the end of the arena, and all else shares as the converter planned.
void PreparedModel::UseStoredPlan(bool keep_inputs) {
  for (int i = 0; i < model_.arena_tensor_count(); ++i)
    offsets_[i] = model_.placement(TensorId{i}).offset;
  if (!keep_inputs) return;
  for (const TensorId id : model_.inputs()) {
    arena_bytes_ = AlignUp(arena_bytes_, kArenaAlignment);
    offsets_[Index(id)] = static_cast<uint32_t>(arena_bytes_);
    arena_bytes_ += model_.tensor(id).bytes();
  }
}

// The file's plan lets a node's output reuse what died at the node before it, which is wrong once
// the two run as one. So plan in units of steps.
void PreparedModel::PlanAgain(Span<PlannedTensor> tensors, bool keep_inputs) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Placement placement = model_.placement(TensorId(i));
    const int32_t first = StepOf(steps(), placement.first_use);
    const bool kept = keep_inputs && first < 0;
    const int32_t last = StepOf(steps(), kept ? model_.node_count() : placement.last_use);
    const bool internal = first == last && placement.first_use < placement.last_use;
    const size_t bytes = internal ? 0 : model_.tensor(TensorId(i)).bytes();
    tensors[i] = {.bytes = static_cast<uint32_t>(bytes), .first_use = first, .last_use = last};
  }
  Planner planner(tensors);
  for (const Step& step : steps()) {
    if (step.node_count == 1) planner.Share(model_.node(step.first_node));
  }
  arena_bytes_ = planner.Place();
  for (size_t i = 0; i < tensors.size(); ++i) offsets_[i] = tensors[i].offset;
}

}  // namespace octavo
