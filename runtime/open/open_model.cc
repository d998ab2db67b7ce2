#include "runtime/open/open_model.h"

#include <algorithm>
#include <new>

#include "runtime/open/binding.h"
#include "runtime/ops/logic.h"
#include "runtime/ops/open.h"

namespace octavo {
namespace {

bool HasEmptyOutput(const ModelNode& node) {
  for (int i = 0; i < node.output_count(); ++i) {
    if (node.output(i).elements() != 0) return false;
  }
  return node.output_count() > 0;
}

// A failure, with the extents of the axes named before it.
Status AtExtents(Status status, const OpenShapes& shapes, Span<const int32_t> extents) {
  for (int i = shapes.axis_count(); i-- > 0;) {
    const AxisView axis = shapes.axis(i);
    if (axis.kind == AxisKind::kLength || (axis.kind == AxisKind::kBatch && extents[i] > 1))
      status = status.Within("with {}={}", {axis.name, extents[i]});
  }
  return status;
}

// Tensors that are equally large at the bounds may differ at other extents.
bool AlwaysMayShare(const ModelNode& node, const Shape* formulas) {
  for (int i = 0; i < node.input_count(); ++i) {
    const TensorView input = node.input(i);
    if (MayOverwrite(node, input) &&
        formulas[Index(input.id)] != formulas[Index(node.output_ids()[0])])
      return false;
  }
  return true;
}

}  // namespace

bool DependsOnData(const Model& model) {
  for (int i = 0; !model.open_shapes().empty() && i < model.node_count(); ++i) {
    // By name, so that firmware links neither unless it has them.
    const char* name = model.node(i).op().name;
    if (SameName(name, "trim") || SameName(name, "branch")) return true;
  }
  return false;
}

// Notes what the kernels ask for at some extents.
class OpenModel::Probe final : public Listener {
 public:
  void Bound(int node, const Backend* backend, const BoundCall& call) override {
    scratch_bytes = std::max(scratch_bytes, call.scratch_bytes);
    const bool apart = backend != nullptr && backend->has_own_memory;
    for (int i = 0; runs != nullptr && i < call.node_count; ++i)
      runs[node + i] = apart ? node + i : node;
  }

  int32_t* runs = nullptr;
  uint64_t scratch_bytes = 0;
};

bool OpenModel::MakeWorkspace(BumpAllocator& allocator, Workspace& workspace) const {
  workspace.states = allocator.Allocate<NodeState>(model_.node_count());
  return workspace.sized.Decode(model_, shapes_, bounds_, allocator);
}

Status OpenModel::Resize(Span<const int32_t> extents, Workspace& workspace) const {
  const Model& model = workspace.sized.model();
  workspace.sized.SetExtents(extents);
  const bool found_none = std::count(extents.begin(), extents.end(), 0) > 0;
  for (int i = 0, end = model.node_count(); i < end; ++i) {
    const Status status = workspace.sized.UpdateNode(i);
    workspace.states[i] = NodeState::kValid;
    if (status.ok()) continue;
    // Only a run can tell whether such a node is reached, and with what count.
    if (!follows_data_) return AtExtents(AtNode(status, model, i), shapes_, extents);
    workspace.states[i] =
        found_none && HasEmptyOutput(model.node(i)) ? NodeState::kEmpty : NodeState::kInvalid;
  }
  return {};
}

Status OpenModel::BindNodes(const Workspace& workspace, PackTable& packs, BumpAllocator& allocator,
                            Listener& listener) const {
  const Model& model = workspace.sized.model();
  const int end = model.node_count();
  const bool all_valid = std::all_of(workspace.states, workspace.states + end,
                                     [](NodeState state) { return state == NodeState::kValid; });
  const int threads = all_valid ? UsefulThreads(model, options_) : options_.threads;
  const auto may_fuse = [&](int first, int next) {
    return options_.fuse && workspace.states[next] == NodeState::kValid &&
           branches_.RunTogether(first, next);
  };
  const auto offer = [&](int index, int fusion_end, int run_end,
                         BoundCall& bound) -> const Backend* {
    const Family* family = model.node(index).op().family;
    for (const Backend* backend : options_.backends) {
      for (const Kernel& kernel : backend->kernels) {
        if (kernel.family != family) continue;
        PrepareContext context(model, index, backend->has_own_memory ? fusion_end : run_end,
                               threads, allocator, &packs);
        if (!kernel.prepare(context) || context.bound().scratch_bytes > scratch_bytes_) continue;
        allocator = context.allocator();
        bound = context.bound();
        return backend;
      }
    }
    return nullptr;
  };
  for (int index = 0, fusion_end = 0, run_end = 0; index < end;) {
    BoundCall bound;
    const Backend* backend = nullptr;
    if (workspace.states[index] == NodeState::kValid) {
      fusion_end = std::max(fusion_end, index + 1);
      while (fusion_end < end && may_fuse(index, fusion_end)) ++fusion_end;
      run_end = std::max(run_end, index + 1);
      while (run_end < fusion_end && runs_[run_end] == runs_[index]) ++run_end;
      backend = offer(index, fusion_end, run_end, bound);
      if (backend == nullptr)
        return AtNode(Unsupported("none of the given back ends has a kernel for it"), model, index);
    }
    listener.Bound(index, backend, bound);
    index += bound.node_count;
  }
  return {};
}

// Weights are packed for the bounds and for the stored extents, which are the likeliest. Smaller
// extents only show what memory they take.
Status OpenModel::ProbeExtents(Workspace& workspace, Span<int32_t> extents) {
  Probe probe;
  const auto measure = [&] {
    OCTAVO_TRY(Resize(extents, workspace));
    BumpAllocator calls({});
    OCTAVO_TRY(BindNodes(workspace, packs_, calls, probe));
    call_bytes_ = std::max(call_bytes_, calls.used());
    return Status();
  };
  const auto choose = [&](const auto& extent_of) {
    for (int i = 0; i < shapes_.axis_count(); ++i)
      extents[i] = shapes_.axis(i).kind == AxisKind::kCount ? bounds_[i] : extent_of(i);
  };
  std::fill_n(runs_, model_.node_count(), -1);
  choose([&](int i) { return bounds_[i]; });
  probe.runs = runs_;
  OCTAVO_TRY(measure());
  probe.runs = nullptr;
  // The model need not be valid at the others.
  choose([&](int i) { return std::min(shapes_.axis(i).extent, bounds_[i]); });
  (void)measure();
  packs_.Seal();
  for (const int shift : {1, 2, 4, 31}) {
    choose([&](int i) { return std::max<int32_t>(bounds_[i] >> shift, 1); });
    (void)measure();
  }
  scratch_bytes_ = probe.scratch_bytes;
  return {};
}

Status OpenModel::PlanArena(const Model& largest, Span<PlannedTensor> tensors, Shape* formulas) {
  const int32_t end = largest.node_count();
  const auto time_of = [&](int32_t node) { return node < 0 || node == end ? node : runs_[node]; };
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorView tensor = largest.tensor(TensorId(i));
    const auto [offset, first, last] = largest.placement(tensor.id);
    tensors[i] = {.bytes = static_cast<uint32_t>(tensor.bytes()),
                  .first_use = time_of(first),
                  .last_use = time_of(options_.keep_inputs && first < 0 ? end : last)};
    new (formulas + i) Shape(tensor.shape);
  }
  for (const auto [id, axis, expression] : shapes_.extents())
    formulas[Index(id)][axis] = -1 - expression;
  Planner planner(tensors);
  for (int i = 0; i < end; ++i) {
    const bool alone = runs_[i] == i && (i + 1 == end || runs_[i + 1] != i);
    if (alone && AlwaysMayShare(largest.node(i), formulas)) planner.Share(largest.node(i));
  }
  arena_bytes_ = AlignUp(planner.Place(), kArenaAlignment);
  for (size_t i = 0; i < tensors.size(); ++i) offsets_[i] = tensors[i].offset;
  if (arena_bytes_ <= kMaxArenaBytes && scratch_bytes_ <= kMaxArenaBytes) return {};
  return Unsupported("an arena of {} bytes with {} of scratch exceeds the limit of {} for each",
                     arena_bytes_, scratch_bytes_, kMaxArenaBytes);
}

Status OpenModel::Prepare(const Model& model, const OpenOptions& options, Span<std::byte> memory,
                          Need& need) {
  OCTAVO_TRY(CheckMemory("the prepared model", memory, 0));
  if (options.prepare.threads < 1)
    return InvalidArgument("the thread count is {}, expected at least 1", options.prepare.threads);
  *this = {};
  model_ = model;
  options_ = options.prepare;
  follows_data_ = options.follow_data && DependsOnData(model);
  OCTAVO_TRY(OpenShapes::Load(model, shapes_));
  const auto axes = static_cast<size_t>(shapes_.axis_count());
  const auto tensors = static_cast<size_t>(model.arena_tensor_count());

  BumpAllocator allocator(memory);
  const auto lacks_memory = [&] {
    need = {allocator.used(), false};
    return Status();
  };
  auto* bounds = allocator.Allocate<int32_t>(axes);
  auto* extents = allocator.Allocate<int32_t>(axes);
  auto* planned = allocator.Allocate<PlannedTensor>(tensors);
  auto* formulas = allocator.Allocate<Shape>(tensors);
  runs_ = allocator.Allocate<int32_t>(model.node_count());
  offsets_ = allocator.Allocate<uint32_t>(tensors);
  const bool has_packs = packs_.Create(model, allocator);
  if (!branches_.Find(model, allocator) || !has_packs) return lacks_memory();
  for (int i = 0; i < shapes_.axis_count(); ++i)
    bounds[i] = shapes_.axis(i).kind == AxisKind::kCount ? INT32_MAX : options.bounds[i];
  bounds_ = {bounds, axes};

  allocator.Allocate<std::byte>(0, kArenaAlignment);
  const BumpAllocator before_workspace = allocator;
  Workspace workspace;
  if (!MakeWorkspace(allocator, workspace)) return lacks_memory();
  workspace_bytes_ = allocator.used() - before_workspace.used();
  for (size_t i = 0; i < tensors; ++i) {
    const TensorView tensor = workspace.sized.model().tensor(TensorId(i));
    if (tensor.ByteSizeWithScales() <= kMaxTensorBytes) continue;
    return Unsupported("at the bounds of its open axes, '{}' has shape {}, which exceeds {} bytes",
                       tensor.name, tensor.shape, kMaxTensorBytes);
  }

  OCTAVO_TRY(ProbeExtents(workspace, {extents, axes}));
  if (options.spare_memory) {
    constexpr uint64_t kMostChoices = 1 << 16;
    uint64_t choices = 1;
    for (const int32_t bound : bounds_) choices = std::min(choices * bound, kMostChoices + 1);
    if (!follows_data_ && choices <= kMostChoices)
      remembered_choices_ = static_cast<size_t>(choices);
    constexpr uint64_t kLeastSpare = 256 << 10;
    call_bytes_ += std::max(call_bytes_, kLeastSpare);
    scratch_bytes_ +=
        std::clamp(scratch_bytes_, kLeastSpare * options_.threads,
                   std::max<uint64_t>(kMaxArenaBytes / 8, kLeastSpare * options_.threads));
  }
  need = {allocator.used(), true};
  BumpAllocator again = before_workspace;  // Decoding again gives the largest shapes back.
  MakeWorkspace(again, workspace);
  return PlanArena(workspace.sized.model(), {planned, tensors}, formulas);
}

size_t OpenModel::binding_bytes() const { return static_cast<size_t>(Binding::BytesFor(*this)); }

}  // namespace octavo
