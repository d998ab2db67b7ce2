// Nodes that only move elements.

#include "kernels/cuda/translate_codes.h"
#include "runtime/ops/index_walks.h"

namespace octavo::cuda::codes {
namespace {

bool OnWholeBytes(const NodeView& node) { return node.input(0).type != DataType::kInt4; }

// The elements in the widest unit that divides a number of elements. The bitwise or of several
// numbers gives the unit that divides them all.
int32_t UnitLength(int32_t elements, int element_bytes) {
  return 1 << std::countr_zero(static_cast<uint32_t>(elements | kChunk / element_bytes));
}

// The or of all that a unit of the walk must divide.
int32_t Boundaries(const ops::Walk& walk) {
  int32_t bits = walk.row_step() == 1 ? walk.row_length() | walk[0] : 1;
  for (int i = 1; i < walk.depth(); ++i) bits |= walk.step(i);
  return bits;
}

Offsets InUnits(const ops::Walk& walk, int32_t length) {
  ops::Walk units(walk[0] / length);
  units.AddOuter(walk.row_length() / length, walk.row_step());
  for (int i = 1; i < walk.depth(); ++i) units.AddOuter(walk.extent(i), walk.step(i) / length);
  return Offsets(units);
}

Copy CopyOf(const void* input, const ops::Walk& from, void* output, const ops::Walk& to,
            int element_bytes) {
  const int32_t length = UnitLength(Boundaries(from) | Boundaries(to), element_bytes);
  return {from.size() / length,  length * element_bytes, input, output,
          InUnits(from, length), InUnits(to, length)};
}

// Whether the walk reads whole images of three planes pixel by pixel, and each plane is chunks.
bool Interleaves(const ops::Walk& walk, int element_bytes) {
  const int32_t plane = walk.extent(1);
  return walk[0] == 0 && walk.row_length() == Interleave::kPlanes && walk.row_step() == plane &&
         walk.step(1) == 1 && plane * element_bytes % kChunk == 0 &&
         (walk.depth() == 2 || (walk.depth() == 3 && walk.step(2) == Interleave::kPlanes * plane));
}

Interleave InterleaveOf(const void* input, const ops::Walk& walk, void* output, int element_bytes) {
  constexpr int kPlanes = Interleave::kPlanes;
  Interleave kernel{walk.size() / kPlanes * element_bytes / kChunk,
                    static_cast<const Chunk*>(input), static_cast<Chunk*>(output),
                    walk.extent(1) * element_bytes / kChunk};
  for (int byte = 0; byte < 4 * kPlanes; ++byte) {
    const int plane = byte / element_bytes % kPlanes;
    const int source = byte / element_bytes / kPlanes * element_bytes + byte % element_bytes;
    const int place = byte % 4;
    kernel.selectors[byte / 4][0] |= (plane == 1 ? 4 + source : source) << (4 * place);
    kernel.selectors[byte / 4][1] |= (plane == 2 ? 4 + source : place) << (4 * place);
  }
  return kernel;
}

// The outer loop that reads neighbours, if it and the innermost fill half a tile's side; else 0.
int TransposedLoop(const ops::Walk& walk) {
  constexpr int kLeast = Transpose::kSide / 2;
  if (walk.row_step() <= 1 || walk.row_length() < kLeast) return 0;
  for (int i = 1; i < walk.depth(); ++i) {
    if (walk.step(i) == 1 && walk.extent(i) >= kLeast) return i;
  }
  return 0;
}

Transpose TransposeOf(const void* input, const ops::Walk& walk, void* output, int element_bytes) {
  const int loop = TransposedLoop(walk);
  ops::Walk from(walk[0]);
  ops::Walk to;
  int32_t output_pitch = 0;
  for (int32_t i = 1, stride = walk.row_length(); i < walk.depth(); stride *= walk.extent(i++)) {
    if (i == loop) {
      output_pitch = stride;
    } else {
      from.AddOuter(walk.extent(i), walk.step(i));
      to.AddOuter(walk.extent(i), stride);
    }
  }
  return {element_bytes,     input,           output,       from.size(),   walk.row_length(),
          walk.extent(loop), walk.row_step(), output_pitch, Offsets(from), Offsets(to)};
}

void TranslateWalk(const NodeView& node, Assembler& to) {
  const ops::Walk walk = ops::ReadWalk(node);
  const void* input = to[node.input(0)].data;
  void* output = to[node.output(0)].data;
  const int bytes = ElementBytes(node.input(0));
  if (bytes <= 4 && Interleaves(walk, bytes))
    return to.Add(InterleaveOf(input, walk, output, bytes));
  if (bytes <= 4 && TransposedLoop(walk) != 0)
    return to.Add(TransposeOf(input, walk, output, bytes));
  to.Add(CopyOf(input, walk, output, InOrder(walk.size()), bytes));
}

void TranslateCopy(const NodeView& node, Assembler& to) {
  to.Add(Transfer{to[node.output(0)].data, to[node.input(0)].data, node.input(0).bytes()});
}

void TranslateAssign(const NodeView& node, Assembler& to) {
  if (node.input(0).id == node.input(ops::kAssignValue).id) return;
  to.Add(Transfer{to[node.input(0)].data, to[node.input(ops::kAssignValue)].data,
                  node.input(0).bytes()});
}

void TranslateConcat(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  const int32_t rows = ops::AxisSplit(output.shape, node.get(ops::kAxis)).outer;
  int32_t start = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const int32_t count = node.input(i).elements();
    ops::Walk place = InOrder(count / rows, start);
    place.AddOuter(rows, output.elements() / rows);
    to.Add(CopyOf(to[node.input(i)].data, InOrder(count), to[output].data, place,
                  ElementBytes(output)));
    start += count / rows;
  }
}

void TranslatePad(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  Pad pad{output.elements(),
          ElementBytes(input),
          to[input].data,
          to[output].data,
          to[node.input(ops::kPadValue)],
          input.zero_point(),
          ElementBytes(input),
          node.get(ops::kPadMode)};
  // An axis takes in the unpadded ones inside it, unless its padding mirrors or repeats them.
  int32_t inner = 1;
  for (int axis = input.shape.rank() - 1; axis >= 0; --axis) {
    if (input.shape[axis] == output.shape[axis]) {
      inner *= input.shape[axis];
      continue;
    }
    if (pad.mode != ops::PadMode::kConstant && (inner > 1 || pad.rank == 0)) {
      pad.axes[pad.rank++] = {inner, inner, 0};
      inner = 1;
    }
    pad.axes[pad.rank++] = {output.shape[axis] * inner, input.shape[axis] * inner,
                            node.get(ops::kAmounts)[2 * axis] * inner};
    inner = 1;
  }
  if (pad.rank == 0) return TranslateCopy(node, to);
  const auto [padded, extent, before] = pad.axes[0];
  const int32_t length = UnitLength(padded.value() | extent | before, pad.element_bytes);
  pad.axes[0] = {padded.value() / length, extent / length, before / length};
  pad.count /= length;
  pad.unit *= length;
  to.Add(pad);
}

template <ops::IndexWalks (*kRead)(const NodeView&)>
void TranslateGather(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const ops::IndexWalks walks = kRead(node);
  const int32_t length = UnitLength(walks.slice_length, ElementBytes(input));
  Gather gather{.count = node.output(0).elements() / length,
                .unit = length * ElementBytes(input),
                .input = to[input].data,
                .indices = to[node.input(ops::kIndices)],
                .output = to[node.output(0)].data,
                .slice = walks.slice_length / length,
                .unit_shift = std::countr_zero(static_cast<uint32_t>(length)),
                .bases = Offsets(walks.bases),
                .index_rows = Offsets(walks.index_rows),
                .inner = walks.inner,
                .fault = to.fault(),
                .rank = walks.extents.rank()};
  std::ranges::copy(walks.extents, gather.extents);
  to.Add(gather);
}

constexpr Translator kMovementTranslators[] = {
    {&ops::kTransposeFamily, OnWholeBytes, TranslateWalk},
    {&ops::kSliceFamily, OnWholeBytes, TranslateWalk},
    {&ops::kTileFamily, OnWholeBytes, TranslateWalk},
    {&ops::kReshapeFamily, Always, TranslateCopy},
    // Its condition was checked when the extents were set, so only the copy is left.
    {&ops::kRequireFamily, Always, TranslateCopy},
    {&ops::kAssignFamily, Always, TranslateAssign},
    {&ops::kConcatFamily, OnWholeBytes, TranslateConcat},
    {&ops::kPadFamily, OnWholeBytes, TranslatePad},
    {&ops::kGatherFamily, OnWholeBytes, TranslateGather<ops::ReadGather>, kIndexFault},
    {&ops::kGatherNdFamily, OnWholeBytes, TranslateGather<ops::ReadIndexRows>, kIndexFault},
    {&ops::kGatherElementsFamily, OnWholeBytes, TranslateGather<ops::ReadIndexElements>,
     kIndexFault},
};

}  // namespace

std::span<const Translator> MovementTranslators() { return kMovementTranslators; }

}  // namespace octavo::cuda::codes
