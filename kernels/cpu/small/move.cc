#include "kernels/cpu/small/elementwise.h"
#include "runtime/ops/rearrange.h"
#include "runtime/ops/reshape.h"

namespace octavo::small {
namespace {

struct [[gnu::may_alias]] Block {
  uint32_t words[4];
};

// It stops the compiler from making a loop a call to memmove, which newlib does byte by byte when
// it goes backwards.
template <typename T>
OCTAVO_INLINE void Copy(const T* from, T* to) {
  *to = *from;
  asm volatile("" ::: "memory");
}

}  // namespace

bool MoveCall::Describe(const NodeView& node, MoveCall& call) {
  const bool assigns = node.op().family == &ops::kAssignFamily;
  const TensorView value = node.input(assigns ? ops::kAssignValue : 0);
  call = {Source::Of(value), assigns ? node.input(0).id : node.output(0).id,
          static_cast<uint32_t>(value.bytes())};
  return true;
}

void MoveCall::Run(const CallMemory& memory) const {
  const auto* from = memory.Read<std::byte>(input);
  auto* to = memory.Write<std::byte>(output);
  const auto* source = reinterpret_cast<const Block*>(from);
  auto* target = reinterpret_cast<Block*>(to);
  const uint32_t count = bytes;
  const auto start = reinterpret_cast<uintptr_t>(from);
  const auto goal = reinterpret_cast<uintptr_t>(to);
  if (goal < start) {
    const bool in_blocks = (start | goal) % alignof(Block) == 0 && start - goal >= sizeof(Block);
    const uint32_t blocks = in_blocks ? count / sizeof(Block) : 0;
    for (const Block* end = source + blocks; source != end;) Copy(source++, target++);
    for (uint32_t i = blocks * sizeof(Block); i < count; ++i) Copy(from + i, to + i);
  } else if (goal > start) {  // Only whole tensors move up, and they are aligned.
    const uint32_t blocks = count / sizeof(Block);
    for (uint32_t i = blocks * sizeof(Block); i < count; ++i) Copy(from + i, to + i);
    target += blocks;
    for (const Block* end = source + blocks; end != source;) Copy(--end, --target);
  }
}

}  // namespace octavo::small
