#include "runtime/open/binding.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/arena_guard.h"
#include "runtime/ops/open.h"

namespace octavo {
namespace {

constexpr Backend kNoBackend{"none", {}};

Status DoNothing(const void* /*call*/, const Frame& /*frame*/) { return {}; }

}  // namespace

Binding::Layout::Layout(const OpenModel& model, BumpAllocator& allocator)
    : workspace(allocator.Allocate<std::byte>(model.workspace_bytes_, kArenaAlignment)),
      extents(allocator.Allocate<int32_t>(model.bounds_.size())),
      passed(allocator.Allocate<bool>(model.remembered_choices_)),
      steps(allocator.Allocate<Step>(model.model_.node_count())),
      controls(allocator.Allocate<Control>(model.follows_data_ ? model.model_.node_count() : 0)),
      calls(allocator.Allocate<std::byte>(model.call_bytes_ + 1, kArenaAlignment)),
      arena(allocator.Allocate<std::byte>(model.arena_bytes_ + model.scratch_bytes_,
                                          kArenaAlignment)) {}

uint64_t Binding::BytesFor(const OpenModel& model) {
  BumpAllocator allocator({});
  const Layout layout(model, allocator);
  return allocator.used();
}

Status Binding::Create(const OpenModel& model, Span<std::byte> memory, Executor* executor,
                       Interpreter& interpreter) {
  OCTAVO_TRY(CheckMemory("the interpreter", memory, BytesFor(model)));
  BumpAllocator allocator(memory);
  const Layout layout(model, allocator);
  BumpAllocator tables({layout.workspace, static_cast<size_t>(model.workspace_bytes_)});
  model.MakeWorkspace(tables, workspace_);
  model_ = &model;
  extents_ = {layout.extents, model.bounds_.size()};
  passed_ = {layout.passed, model.remembered_choices_};
  std::fill(passed_.begin(), passed_.end(), false);
  calls_ = {layout.calls, static_cast<size_t>(model.call_bytes_ + 1)};
  controls_ = model.follows_data_ ? layout.controls : nullptr;
  prepared_.model_ = workspace_.sized.model();
  prepared_.steps_ = layout.steps;
  prepared_.step_count_ = model.model_.node_count();
  prepared_.offsets_ = model.offsets_;
  prepared_.arena_bytes_ = model.arena_bytes_;
  prepared_.scratch_bytes_ = static_cast<uint32_t>(model.scratch_bytes_);

  const OpenShapes& shapes = model.shapes_;
  for (int i = 0; controls_ != nullptr && i < model.model_.node_count(); ++i)
    controls_[i] = {this, i, -1, {}};
  for (const OpenValue& value : shapes.values()) {
    const Expression& expression = shapes.expressions()[value.expression];
    if (controls_ != nullptr && expression.operation == Expression::Operation::kAxis &&
        shapes.axis(expression.left).kind == AxisKind::kCount &&
        SameName(model.model_.node(value.node).op().name, "trim"))
      controls_[value.node].counted_axis = expression.left;
  }
  for (int i = 0; i < shapes.axis_count(); ++i) {
    const AxisView axis = shapes.axis(i);
    extents_[i] =
        std::min(axis.kind == AxisKind::kCount ? INT32_MAX : axis.extent, model.bounds_[i]);
  }
  if (!Bind(extents_).ok()) {
    std::copy(model.bounds_.begin(), model.bounds_.end(), extents_.begin());
    OCTAVO_TRY(Bind(extents_));
  }
  return Interpreter::Create(prepared_, {layout.arena, prepared_.interpreter_bytes()}, executor,
                             interpreter);
}

Status Binding::Resize(Span<const int32_t> extents) {
  std::array<int32_t, kMaxOpenAxes> storage;
  const Span<int32_t> wanted(storage.data(), extents_.size());
  for (int i = 0; i < model_->shapes_.axis_count(); ++i) {
    const AxisView axis = model_->shapes_.axis(i);
    wanted[i] = axis.kind == AxisKind::kCount ? extents_[i] : extents[i];
    if (axis.kind != AxisKind::kCount) OCTAVO_TRY(CheckExtent(axis, wanted[i], model_->bounds_[i]));
  }
  if (std::equal(wanted.begin(), wanted.end(), extents_.begin(), extents_.end())) return {};
  const Status status = Bind(wanted);
  if (status.ok()) {
    std::copy(wanted.begin(), wanted.end(), extents_.begin());
  } else {
    (void)Bind(extents_);
  }
  return status;
}

Status Binding::SetShapes(Span<const int32_t> extents) {
  if (passed_.empty()) return model_->Resize(extents, workspace_);
  size_t choice = 0;
  for (size_t i = 0; i < extents.size(); ++i) choice = choice * model_->bounds_[i] + extents[i] - 1;
  if (passed_[choice]) {
    workspace_.sized.SetExtents(extents);
    return workspace_.sized.LowerNodes();
  }
  OCTAVO_TRY(model_->Resize(extents, workspace_));
  passed_[choice] = true;
  return {};
}

Status Binding::Bind(Span<const int32_t> extents) {
  OCTAVO_TRY(SetShapes(extents));
  PackTable packs = model_->packs_;
  BumpAllocator allocator(calls_);
  OCTAVO_TRY(model_->BindNodes(workspace_, packs, allocator, *this));
  return CheckMemory("binding the calls", calls_, allocator.used());
}

void Binding::Bound(int node, const Backend* backend, const BoundCall& call) {
  Step* steps = prepared_.steps_ + node;
  steps[0] = {call.run, call.call, backend != nullptr ? backend : &kNoBackend, node,
              call.node_count};
  for (int i = 1; i < call.node_count; ++i) steps[i] = {DoNothing, nullptr, backend, node + i, 0};
  if (controls_ == nullptr) return;
  controls_[node].bound = call;
  steps[0].run = RunControlled;
  steps[0].call = controls_ + node;
}

Status Binding::RunControlled(const void* call, const Frame& frame) {
  const Control& control = *static_cast<const Control*>(call);
  Binding& self = *control.binding;
  const Model& model = self.prepared_.model();
  ArenaGuard::Lift(frame);
  if (!self.model_->branches_.IsNeeded(model, control.node, frame)) return {};
  if (control.counted_axis >= 0) {
    const TensorView count = model.node(control.node).input(ops::kTrimCount);
    if (count.elements() != 1) return InvalidModel("its count is not one value");
    const int64_t found = *frame.Read<int64_t>(count);
    if (found < 0) return InvalidArgument("its count is {}", found);
    int32_t& extent = self.extents_[control.counted_axis];
    if (extent != SaturateToInt32(found)) {
      const int32_t before = std::exchange(extent, SaturateToInt32(found));
      if (const Status status = self.Bind(self.extents_); !status.ok()) {
        extent = before;
        (void)self.Bind(self.extents_);
        return status;
      }
    }
  }
  switch (self.workspace_.states[control.node]) {
    case OpenModel::NodeState::kValid: return control.bound.run(control.bound.call, frame);
    case OpenModel::NodeState::kEmpty: return {};
    default: return self.workspace_.sized.UpdateNode(control.node);
  }
}

}  // namespace octavo
