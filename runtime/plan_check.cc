#include "runtime/plan_check.h"

#include <algorithm>

#include "runtime/planner.h"

namespace octavo {
namespace {

bool InArena(const Model& model, TensorId id) {
  return id != kNoTensor && static_cast<int>(id) < model.arena_tensor_count();
}

Status CheckPlacement(const Model& model, TensorId id) {
  const TensorView tensor = model.tensor(id);
  const auto [offset, first_use, last_use] = model.placement(id);
  if (offset % kModelAlignment != 0 || uint64_t{offset} + tensor.bytes() > model.arena_bytes()) {
    return InvalidModel("{} bytes at offset {} are misaligned, or outside the arena of {}",
                        tensor.bytes(), offset, model.arena_bytes());
  }
  if (first_use < -1 || first_use >= model.node_count() || last_use < first_use ||
      last_use > model.node_count()) {
    return InvalidModel("nodes {} to {} are not a lifetime", first_use, last_use);
  }
  if (Index(id) > 0 && model.placement(TensorId(Index(id) - 1)).first_use > first_use) {
    return InvalidModel("it is out of order");
  }
  if (tensor.kind == TensorKind::kState) {
    if (first_use == -1 && last_use == model.node_count()) return {};
    return InvalidModel("state must live throughout");
  }
  const auto writers = first_use == -1 ? model.inputs() : model.node(first_use).output_ids();
  if (std::count(writers.begin(), writers.end(), id) != 1)
    return InvalidModel("it is not written exactly once");
  return {};
}

// `at` is a node's index; -1 and the node count stand for the caller, before and after a run.
Status CheckWrites(const Model& model, Span<const TensorId> ids, int at) {
  for (const TensorId id : ids) {
    const TensorView tensor = model.tensor(id);
    if (tensor.kind != TensorKind::kActivation || model.placement(id).first_use != at) {
      return InvalidModel("'{}' is constant, state or written elsewhere", tensor.name);
    }
  }
  return {};
}

Status CheckReads(const Model& model, Span<const TensorId> ids, int at) {
  for (const TensorId id : ids) {
    if (!InArena(model, id)) continue;
    const Placement placement = model.placement(id);
    if (at <= placement.first_use || at > placement.last_use) {
      return InvalidModel("'{}' is read outside its lifetime", model.tensor(id).name);
    }
  }
  return {};
}

// For two tensors that overlap while both are alive: whether the node that makes the later one
// leaves the earlier one intact for as long as it is read.
bool MayShare(const Model& model, TensorId earlier, TensorId later) {
  const Placement first = model.placement(earlier);
  const Placement second = model.placement(later);
  if (first.first_use == second.first_use) return false;
  const ModelNode writer = model.node(second.first_use);
  const TensorView tensor = model.tensor(earlier);
  const auto already_in_place = [&](int input) {
    const int32_t position = SharedPosition(writer, input);
    return position != kScattered &&
           model.placement(writer.input_ids()[input]).offset == int64_t{second.offset} + position;
  };
  if (IsView(writer)) return already_in_place(0);
  if (writer.op().family->aliasing != Aliasing::kWhole) {
    return first.offset == second.offset && first.last_use == second.first_use &&
           MayOverwrite(writer, tensor);
  }
  size_t start = second.offset;
  for (int i = 0; i < writer.input_count(); ++i) {
    const size_t end = start + writer.input(i).bytes();
    const bool overlaps = start < first.offset + tensor.bytes() && first.offset < end;
    if (overlaps && !already_in_place(i)) return false;
    start = end;
  }
  return true;
}

// Tensors are in order of first use, so the later ones alive beside `id` directly follow it.
Status CheckOverlaps(const Model& model, TensorId id) {
  const Placement placement = model.placement(id);
  const size_t end = placement.offset + model.tensor(id).bytes();
  for (int i = static_cast<int>(id) + 1; i < model.arena_tensor_count(); ++i) {
    const Placement other = model.placement(TensorId{i});
    if (other.first_use > placement.last_use) break;
    if (other.offset >= end) continue;
    const TensorView tensor = model.tensor(TensorId{i});
    if (other.offset + tensor.bytes() > placement.offset && !MayShare(model, id, tensor.id)) {
      return InvalidModel("it overlaps '{}' in the arena while both are alive", tensor.name);
    }
  }
  return {};
}

Status CheckEachTensor(const Model& model, Status (*check)(const Model&, TensorId)) {
  for (int i = 0; i < model.arena_tensor_count(); ++i) {
    const Status status = check(model, TensorId{i});
    if (!status.ok()) return status.Within("tensor {} '{}'", {i, model.tensor(TensorId{i}).name});
  }
  return {};
}

}  // namespace

Status CheckMemoryPlan(const Model& model) {
  if (model.arena_bytes() > kMaxArenaBytes) {
    return Unsupported("an arena of {} bytes exceeds the limit of {}", model.arena_bytes(),
                       kMaxArenaBytes);
  }
  OCTAVO_TRY(CheckEachTensor(model, CheckPlacement));
  OCTAVO_TRY(CheckWrites(model, model.inputs(), -1).Within("the list of inputs", {}));
  for (int i = 0; i < model.node_count(); ++i) {
    const ModelNode node = model.node(i);
    OCTAVO_TRY(AtNode(CheckReads(model, node.input_ids(), i), model, i));
    OCTAVO_TRY(AtNode(CheckWrites(model, node.output_ids(), i), model, i));
  }
  OCTAVO_TRY(
      CheckReads(model, model.outputs(), model.node_count()).Within("the list of outputs", {}));
  return CheckEachTensor(model, CheckOverlaps);
}

}  // namespace octavo
