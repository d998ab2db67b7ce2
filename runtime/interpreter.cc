#include "runtime/interpreter.h"

#include <algorithm>
#include <cstring>

#include "runtime/arena_guard.h"

namespace octavo {
namespace {

// A decoder's cache is large and mostly unused, and a page takes no memory until it is written. So
// of a state this large, only the blocks that differ are written.
constexpr size_t kLargeState = 64 << 10;
constexpr size_t kBlock = 1 << 10;

bool IsLarge(Span<const std::byte> state) {
  return kBuildsOpenShapes && state.size() >= kLargeState;
}

void ClearBlocks(Span<std::byte> state) {
  for (size_t at = 0; at < state.size(); at += kBlock) {
    std::byte* block = state.data() + at;
    const size_t size = std::min(kBlock, state.size() - at);
    if (*block != std::byte{0} || std::memcmp(block, block + 1, size - 1) != 0)
      std::memset(block, 0, size);
  }
}

void CopyBlocks(Span<const std::byte> from, Span<std::byte> to) {
  for (size_t at = 0; at < from.size(); at += kBlock) {
    const size_t size = std::min(kBlock, from.size() - at);
    if (!IsLarge(from) || std::memcmp(to.data() + at, from.data() + at, size) != 0)
      std::memmove(to.data() + at, from.data() + at, size);
  }
}

void FillWithRealZero(const TensorView& tensor, Span<std::byte> memory) {
  if (IsLarge(memory) && tensor.zero_point() == 0) return ClearBlocks(memory);
  if (!IsCodeType(tensor.type)) {
    std::fill(memory.begin(), memory.end(), std::byte{0});
    return;
  }
  VisitCodeType(tensor.type, [&](auto code_tag) {
    using Code = decltype(code_tag);
    std::fill_n(reinterpret_cast<Code*>(memory.data()), tensor.elements(),
                static_cast<Code>(tensor.zero_point()));
  });
}

}  // namespace

Status Interpreter::Create(const PreparedModel& prepared, Span<std::byte> memory,
                           Executor* executor, Interpreter& interpreter) {
  OCTAVO_TRY(CheckMemory("the interpreter", memory, prepared.interpreter_bytes()));
  interpreter.prepared_ = &prepared;
  interpreter.frame_ = {
      .arena = memory.data(),
      .offsets = prepared.offsets(),
      .scratch = memory.data() + std::min(prepared.scratch_offset(), memory.size()),
      .executor = executor};
  interpreter.ResetState();
  return {};
}

Status Interpreter::Invoke() {
  for (const Step& step : prepared_->steps()) {
    const ArenaGuard guard(*prepared_, step, frame_);
    const Status status = step.run(step.call, frame_);
    if (!status.ok()) return AtNode(status, model(), step.first_node);
  }
  return {};
}

Status Interpreter::RunStep(size_t index) {
  const Step& step = prepared_->steps()[index];
  const ArenaGuard guard(*prepared_, step, frame_);
  return AtNode(step.run(step.call, frame_), model(), step.first_node);
}

void Interpreter::ResetState() {
  for (int i = 0; i < model().arena_tensor_count(); ++i) {
    if (model().placement(TensorId{i}).first_use >= 0) break;  // State is listed before these.
    const TensorView state = model().tensor(TensorId{i});
    if (state.kind != TensorKind::kState) continue;
    if (state.data.empty()) {
      FillWithRealZero(state, mutable_tensor(state.id));
    } else {
      std::memcpy(mutable_tensor(state.id).data(), state.data.data(), state.data.size());
    }
  }
}

Span<const std::byte> Interpreter::tensor(TensorId id) const {
  const TensorView view = model().tensor(id);
  return {frame_.Read<std::byte>(view), view.bytes()};
}

Span<std::byte> Interpreter::mutable_tensor(TensorId id) const {
  const TensorView view = model().tensor(id);
  return {frame_.Write<std::byte>(view), view.bytes()};
}

Status CopyState(const Interpreter& from, const Interpreter& to) {
  if (from.model().inputs().data() != to.model().inputs().data())
    return InvalidArgument("the interpreters are of different models");
  for (int i = 0; i < from.model().arena_tensor_count(); ++i) {
    if (from.model().tensor(TensorId{i}).kind == TensorKind::kState)
      CopyBlocks(from.tensor(TensorId{i}), to.mutable_tensor(TensorId{i}));
  }
  return {};
}

}  // namespace octavo
