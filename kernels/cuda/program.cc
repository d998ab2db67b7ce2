#include "kernels/cuda/program.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/translate.h"
#include "runtime/planner.h"

namespace octavo::cuda {
namespace {

// Whether the node's output is just another name for its input.
bool IsRenaming(const NodeView& node) {
  return node.op().family->aliasing == Aliasing::kView && IsView(node);
}

}  // namespace

void* Assembler::Allocate(size_t bytes, MemoryKind kind, Owned& owner) {
  std::shared_ptr<void> memory;
  if (status_.ok() && bytes > 0) status_ = device_.Allocate(bytes, kind, memory);
  return owner.emplace_back(std::move(memory)).get();
}

void* Assembler::UploadBytes(std::span<const std::byte> bytes, Owned& owner) {
  void* copy = Allocate(bytes.size(), MemoryKind::kDevice, owner);
  if (copy != nullptr) set_up_.emplace_back(Transfer{copy, bytes.data(), bytes.size()});
  return copy;
}

Elements Assembler::operator[](const TensorView& tensor) {
  if (!tensor.present()) return {};
  if (!addresses_.contains(tensor.id)) addresses_[tensor.id] = UploadBytes(tensor.data, memory_);
  return {addresses_[tensor.id], tensor.type};
}

Elements Assembler::ForSetUp(const TensorView& tensor) {
  return {UploadBytes(tensor.data, set_up_memory_), tensor.type};
}

void* Assembler::Scratch(size_t bytes) {
  if (bytes > scratch_bytes_ || !device_.packs_tensors()) {
    scratch_ = Reserve(bytes);
    scratch_bytes_ = bytes;
  }
  return scratch_;
}

// No node works in place, so the threads of a kernel cannot race.
void Program::PlaceTensors(Assembler& assembler, std::span<const TensorId> results) {
  std::vector<PlannedTensor> planned;
  std::map<TensorId, size_t> slots;
  const auto end = static_cast<int32_t>(nodes_.size());
  const auto add = [&](const TensorView& tensor, int32_t at) {
    slots[tensor.id] = planned.size();
    planned.push_back({static_cast<uint32_t>(tensor.bytes()), at, at});
  };
  std::map<TensorId, size_t> produced;
  for (const NodeView* node : nodes_) {
    for (int i = 0; i < node->input_count(); ++i) {
      const TensorView input = node->input(i);
      if (!input.present() || input.is_constant() || produced.contains(input.id)) continue;
      if (!slots.contains(input.id)) {
        add(input, -1);
        inputs_.push_back({input.id, input.bytes()});
      }
      if (input.kind == TensorKind::kState && node->op().family->writes_state) {
        outputs_.push_back({input.id, input.bytes()});
      }
    }
    for (int i = 0; i < node->output_count(); ++i)
      produced[node->output(i).id] = node->output(i).bytes();
  }
  for (int32_t at = 0; at < end; ++at) {
    const NodeView& node = *nodes_[at];
    for (int i = 0; i < node.input_count(); ++i) {
      if (const auto slot = slots.find(node.input(i).id); slot != slots.end())
        planned[slot->second].last_use = at;
    }
    if (IsRenaming(node)) {
      slots[node.output(0).id] = slots[node.input(0).id];
    } else {
      for (int i = 0; i < node.output_count(); ++i) add(node.output(i), at);
    }
  }
  for (const TensorId id : results) outputs_.push_back({id, produced[id]});
  for (const Crossing& output : outputs_) planned[slots[output.id]].last_use = end;

  std::vector<void*> addresses;
  const uint64_t arena_bytes = Planner(planned).Place();
  if (assembler.device_.packs_tensors() && arena_bytes <= INT32_MAX) {
    auto* arena = static_cast<std::byte*>(assembler.Reserve(arena_bytes));
    for (const PlannedTensor& tensor : planned)
      addresses.push_back(arena == nullptr ? nullptr : arena + tensor.offset);
  } else {
    for (const PlannedTensor& tensor : planned)
      addresses.push_back(assembler.Reserve(tensor.bytes));
  }
  for (const auto& [id, slot] : slots) assembler.addresses_[id] = addresses[slot];
}

Status Program::Assemble(Assembler& assembler) {
  size_t pinned_bytes = kArenaAlignment;
  for (std::vector<Crossing>* side : {&inputs_, &outputs_}) {
    for (Crossing& crossing : *side) {
      crossing.offset = pinned_bytes;
      pinned_bytes += AlignUp(crossing.bytes, kArenaAlignment);
    }
  }
  pinned_ = static_cast<std::byte*>(
      assembler.Allocate(pinned_bytes, MemoryKind::kPinnedHost, assembler.memory_));
  auto* fault = static_cast<int32_t*>(assembler.Reserve(sizeof(int32_t)));
  OCTAVO_TRY(assembler.status_);
  can_fault_ = std::ranges::any_of(
      nodes_, [](const NodeView* node) { return TranslatorOf(*node)->fault != nullptr; });

  if (can_fault_) assembler.Add(Transfer{fault, pinned_, sizeof(int32_t)});
  for (const auto& [id, bytes, offset] : inputs_)
    assembler.Add(Transfer{assembler.addresses_[id], pinned_ + offset, bytes});
  for (size_t i = 0; i < nodes_.size(); ++i) {
    assembler.fault_ = {fault, static_cast<int32_t>(i)};
    if (!IsRenaming(*nodes_[i])) TranslatorOf(*nodes_[i])->translate(*nodes_[i], assembler);
  }
  for (const auto& [id, bytes, offset] : outputs_)
    assembler.Add(Transfer{pinned_ + offset, assembler.addresses_[id], bytes});
  if (can_fault_) assembler.Add(Transfer{pinned_, fault, sizeof(int32_t)});
  return assembler.status_;
}

Status Program::Build(Device& device, std::span<const NodeView* const> nodes,
                      std::span<const TensorId> results, std::unique_ptr<Program>& program) {
  auto built = std::make_unique<Program>();
  built->nodes_.assign(nodes.begin(), nodes.end());
  Assembler assembler(device);
  built->PlaceTensors(assembler, results);
  OCTAVO_TRY(built->Assemble(assembler));
  OCTAVO_TRY(device.Execute(assembler.set_up_));
  OCTAVO_TRY(device.Record(assembler.commands_, built->recording_));
  built->memory_ = std::move(assembler.memory_);
  program = std::move(built);
  return {};
}

Status Program::Run(const std::function<std::byte*(TensorId)>& host) {
  int32_t faulty = -1;
  std::memcpy(pinned_, &faulty, sizeof(faulty));
  for (const auto& [id, bytes, offset] : inputs_) std::memcpy(pinned_ + offset, host(id), bytes);
  OCTAVO_TRY(recording_->Replay());
  std::memcpy(&faulty, pinned_, sizeof(faulty));
  if (faulty >= 0) {
    const NodeView& node = *nodes_[faulty];
    return InvalidArgument("on the GPU, at '{}': {}", node.name(), TranslatorOf(node)->fault);
  }
  for (const auto& [id, bytes, offset] : outputs_) std::memcpy(host(id), pinned_ + offset, bytes);
  return {};
}

}  // namespace octavo::cuda
