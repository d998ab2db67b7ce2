#include "kernels/cpu/tuned/copy_plan.h"

#include <utility>

#include "runtime/ops/rearrange.h"

namespace octavo::tuned {
namespace {

// Wraps a loop around those so far, merging what runs on.
void AddOuter(Copy& copy, int32_t count, ptrdiff_t from_step, ptrdiff_t to_step) {
  if (count == 1) return;
  Copy::Loop* last = copy.depth > 0 ? &copy.loops[copy.depth - 1] : nullptr;
  if (last == nullptr && from_step == copy.bytes && to_step == copy.bytes) {
    copy.bytes *= count;
  } else if (last != nullptr && from_step == last->from_step * last->count &&
             to_step == last->to_step * last->count) {
    last->count *= count;
  } else {
    copy.loops[copy.depth++] = {count, from_step, to_step};
  }
}

Copy Start(const TensorView& input) {
  return {.input = input, .bytes = ElementBits(input.type) / 8};
}

// All of `input`, into the box of `output` that starts at `corner`.
Copy IntoBox(const TensorView& input, const Shape& output,
             const std::array<int32_t, kMaxRank>& corner) {
  Copy copy = Start(input);
  const ptrdiff_t size = copy.bytes;
  for (int axis = output.rank() - 1; axis >= 0; --axis) {
    const ptrdiff_t to_step = size * ops::StrideOf(output, axis);
    copy.to += corner[axis] * to_step;
    AddOuter(copy, input.shape[axis], size * ops::StrideOf(input.shape, axis), to_step);
  }
  return copy;
}

Copy AlongWalk(const TensorView& input, const ops::Walk& walk) {
  Copy copy = Start(input);
  const ptrdiff_t size = copy.bytes;
  copy.from = size * walk[0];
  int32_t inner = 1;
  for (int i = 0; i < walk.depth(); inner *= walk.extent(i++))
    AddOuter(copy, walk.extent(i), size * walk.step(i), size * inner);
  // A short innermost loop, as over three colours, would be mostly overhead.
  if (copy.depth > 1 && copy.loops[0].count < 8 && copy.loops[1].count > copy.loops[0].count)
    std::swap(copy.loops[0], copy.loops[1]);
  return copy;
}

}  // namespace

std::optional<CopyPlan> PlanCopies(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView output = node.output(0);
  const bool joins = node.op().family == &ops::kConcatFamily;
  const bool pads = node.op().family == &ops::kPadFamily;
  const int bits = ElementBits(output.type);
  if (bits < 8 || (pads && (bits > 32 || node.input(ops::kPadValue).present() ||
                            node.get(ops::kPadMode) != ops::PadMode::kConstant)))
    return {};
  const int count = joins ? node.input_count() : 1;
  auto* copies = context.Allocate<Copy>(count);
  std::array<int32_t, kMaxRank> corner = {};
  for (int axis = 0; pads && axis < output.shape.rank(); ++axis)
    corner[axis] = node.get(ops::kAmounts)[2 * axis];
  for (int i = 0; i < count; ++i) {
    const TensorView input = node.input(i);
    const Copy copy = joins || pads ? IntoBox(input, output.shape, corner)
                                    : AlongWalk(input, ops::ReadWalk(node));
    if (copy.depth == 0 && !pads) return {};
    if (copies != nullptr) copies[i] = copy;
    if (joins) corner[node.get(ops::kAxis)] += input.shape[node.get(ops::kAxis)];
  }
  const auto zero = static_cast<uint32_t>(output.zero_point());
  const uint32_t pattern =
      bits == 8 ? (zero & 0xFF) * 0x01010101 : (bits == 16 ? (zero & 0xFFFF) * 0x00010001 : zero);
  return CopyPlan{copies, count, output, pads ? output.bytes() : 0, pattern};
}

}  // namespace octavo::tuned
