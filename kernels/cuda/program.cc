#include "kernels/cuda/program.h"

#include <algorithm>
#include <set>

#include "kernels/cuda/translate.h"
#include "kernels/cuda/translate_bytes.h"
#include "kernels/cuda/translate_floats.h"
#include "runtime/planner.h"

namespace octavo::cuda {
namespace {

// Whether the node's output is just another name for its input.
bool IsRenaming(const NodeView& node) {
  return node.op().family->aliasing == Aliasing::kView && IsView(node);
}

// The index of each node's unit.
std::vector<int32_t> TimesOf(const Work& work) {
  std::vector<int32_t> times;
  for (size_t i = 0; i < work.units.size(); ++i)
    times.insert(times.end(), work.units[i].nodes, static_cast<int32_t>(i));
  return times;
}

}  // namespace

void Program::FindCrossings(const Work& work) {
  std::set<TensorId> known;
  for (const NodeView* node : work.nodes) {
    for (int i = 0; i < node->input_count(); ++i) {
      const TensorView input = node->input(i);
      if (!input.present() || input.is_constant()) continue;
      if (known.insert(input.id).second) inputs_.push_back({input.id, input.bytes()});
      if (input.kind == TensorKind::kState && node->op().family->writes_state)
        outputs_.push_back({input.id, input.bytes()});
    }
    for (int i = 0; i < node->output_count(); ++i) {
      const TensorView output = node->output(i);
      known.insert(output.id);
      if (std::ranges::count(work.results, output.id) > 0)
        outputs_.push_back({output.id, output.bytes()});
    }
  }
}

// No kernel works in place, so its threads cannot race.
void Program::PlaceTensors(const Work& work, Assembler& assembler) {
  std::vector<PlannedTensor> planned;
  std::map<TensorId, size_t> slots;
  const auto add = [&](TensorId id, size_t bytes, int32_t at) {
    slots[id] = planned.size();
    planned.push_back({static_cast<uint32_t>(bytes), at, at});
  };
  for (const Crossing& input : inputs_) add(input.id, input.bytes, -1);
  const std::vector<int32_t> times = TimesOf(work);
  std::vector<size_t> inner;  // Slots that are written before the last node of a unit.
  for (size_t index = 0; index < work.nodes.size(); ++index) {
    const NodeView& node = *work.nodes[index];
    for (int i = 0; i < node.input_count(); ++i) {
      const TensorView input = node.input(i);
      assembler.tensors_[input.id] = input;
      if (slots.contains(input.id)) planned[slots[input.id]].last_use = times[index];
    }
    for (int i = 0; i < node.output_count(); ++i) {
      const TensorView output = assembler.tensors_[node.output(i).id] = node.output(i);
      if (IsRenaming(node)) {
        slots[output.id] = slots.at(node.input(0).id);
        continue;
      }
      if (index + 1 < times.size() && times[index + 1] == times[index])
        inner.push_back(planned.size());
      add(output.id, output.bytes(), times[index]);
    }
  }
  for (const Crossing& output : outputs_)
    planned[slots[output.id]].last_use = static_cast<int32_t>(work.units.size());
  for (const size_t slot : inner) {
    if (planned[slot].first_use == planned[slot].last_use) planned[slot].bytes = 0;
  }

  std::vector<void*> addresses;
  const uint64_t arena_bytes = Planner(planned).Place();
  if (assembler.traits().packs_tensors && arena_bytes <= INT32_MAX) {
    auto* arena = static_cast<std::byte*>(assembler.Workspace("arena", arena_bytes));
    for (const PlannedTensor& tensor : planned)
      addresses.push_back(arena == nullptr ? nullptr : arena + tensor.offset);
  } else {
    for (const PlannedTensor& tensor : planned)
      addresses.push_back(assembler.Reserve(tensor.bytes));
  }
  for (const auto& [id, slot] : slots) assembler.addresses_[id] = addresses[slot];
}

void Program::PlaceCrossings(Assembler& assembler) {
  std::vector<Crossing*> all = {&fault_};
  for (std::vector<Crossing>* side : {&inputs_, &outputs_}) {
    for (Crossing& crossing : *side) {
      crossing.device = static_cast<std::byte*>(assembler.addresses_[crossing.id]);
      all.push_back(&crossing);
    }
  }
  size_t bytes = 0;
  for (const Crossing* crossing : all) bytes += AlignUp(crossing->bytes, kArenaAlignment);
  auto* next =
      static_cast<std::byte*>(assembler.Workspace("pinned", bytes, MemoryKind::kPinnedHost));
  if (next == nullptr) return;
  for (Crossing* crossing : all)
    crossing->pinned = std::exchange(next, next + AlignUp(crossing->bytes, kArenaAlignment));
}

void Program::Translate(const Work& work, Assembler& assembler) {
  int32_t index = 0;
  for (const Unit& unit : work.units) {
    const NodeView& node = *work.nodes[index];
    const Translator& translator = *TranslatorOf(node);
    if (translator.fault != nullptr) {
      fault_.bytes = sizeof(int32_t);
      fault_.device = static_cast<std::byte*>(assembler.Workspace("fault", fault_.bytes));
      faults_[index] = std::string("'") + node.name() + "': " + translator.fault;
      assembler.fault_ = {reinterpret_cast<int32_t*>(fault_.device), index};
    }
    if (const auto* group = std::get_if<ByteGroup>(&unit.group)) {
      TranslateByteGroup(node, *group, assembler);
    } else if (const auto* rows = std::get_if<RowGroup>(&unit.group)) {
      TranslateRowGroup(*rows, assembler);
    } else if (!IsRenaming(node)) {
      translator.translate(node, assembler);
    }
    index += unit.nodes;
  }
}

Status Program::Build(Resources& resources, int slice, const Work& work) {
  Assembler assembler(resources.device, resources.traits, resources.cache, slice);
  FindCrossings(work);
  PlaceTensors(work, assembler);
  Translate(work, assembler);
  PlaceCrossings(assembler);
  OCTAVO_TRY(assembler.status_);
  Queue& queue = *resources.queues[slice];
  const Status started = queue.Enqueue(assembler.set_up_);
  OCTAVO_TRY(queue.Wait());  // Even after a failure, since the memory is freed next.
  OCTAVO_TRY(started);
  OCTAVO_TRY(queue.Record(assembler.commands_, recording_));
  commands_ = assembler.commands_.size();
  held_ = std::move(assembler.held_);
  return {};
}

Status Program::Explain(int32_t node) const {
  return InvalidArgument("on the GPU, at {}", faults_.at(node).c_str());
}

}  // namespace octavo::cuda
