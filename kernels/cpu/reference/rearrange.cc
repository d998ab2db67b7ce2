#include "runtime/ops/rearrange.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

template <typename Word>
struct WalkCall {
  Operand input;
  Operand output;
  ops::Walk walk;

  void Run(const Frame& frame) const {
    const int32_t length = walk.row_length();
    const int32_t step = walk.row_step();
    Word* to = frame.Write<Word>(output);
    for (int32_t row = 0, rows = walk.rows(); row < rows; ++row, to += length) {
      const Word* from = frame.Read<Word>(input) + walk.RowStart(row);
      if (step == 1) {
        if (from != to) std::copy_n(from, length, to);  // The planner may have made them one.
      } else {
        for (int32_t i = 0; i < length; ++i) to[i] = from[i * step];
      }
    }
  }
};

struct ConcatCall {
  struct Part {
    Operand input;
    size_t row_bytes;
  };

  const Part* parts;
  int32_t part_count;
  int32_t rows;
  Operand output;

  void Run(const Frame& frame) const {
    auto* to = frame.Write<std::byte>(output);
    for (int32_t row = 0; row < rows; ++row) {
      for (const auto& [input, bytes] : Span<const Part>(parts, part_count)) {
        const auto* from = frame.Read<std::byte>(input) + row * bytes;
        if (from != to) std::copy_n(from, bytes, to);
        to += bytes;
      }
    }
  }
};

template <typename Word>
struct PadCall {
  Operand input;
  Operand constant;
  Operand output;
  Shape shape;
  const int32_t* amounts;
  int padded_axes;  // Axes from this one on have no padding.
  ops::PadMode mode;
  Word zero_point;

  // Writes the block that starts at `axis`, which is all constant if `from` is null.
  Word* Write(int axis, const Word* from, Word fill, Word* to) const {
    const auto size = static_cast<int32_t>(shape.elements(axis, shape.rank()));
    if (axis == padded_axes) {
      return from == nullptr ? std::fill_n(to, size, fill) : std::copy_n(from, size, to);
    }
    const int32_t extent = shape[axis];
    for (int32_t at = -amounts[2 * axis]; at < extent + amounts[2 * axis + 1]; ++at) {
      if (at == 0 && from != nullptr && axis + 1 == padded_axes) {
        to = std::copy_n(from, size, to);
        at = extent - 1;
        continue;
      }
      const int32_t source = from == nullptr ? -1 : ops::PaddedPosition(mode, at, extent);
      to = Write(axis + 1, source < 0 ? nullptr : from + source * (size / extent), fill, to);
    }
    return to;
  }

  void Run(const Frame& frame) const {
    const Word fill = constant.present() ? *frame.Read<Word>(constant) : zero_point;
    Write(0, frame.Read<Word>(input), fill, frame.Write<Word>(output));
  }
};

}  // namespace

bool PrepareWalk(PrepareContext& context) {
  const NodeView& node = context.node();
  return VisitWord(node.input(0).type, [&](auto word_tag) {
    using Word = decltype(word_tag);
    return context.Bind(WalkCall<Word>{node.input(0), node.output(0), ops::ReadWalk(node)});
  });
}

bool PrepareConcat(PrepareContext& context) {
  const NodeView& node = context.node();
  const int32_t rows = ops::AxisSplit(node.output(0).shape, node.get(ops::kAxis)).outer;
  auto* parts = context.Allocate<ConcatCall::Part>(node.input_count());
  for (int i = 0; parts != nullptr && i < node.input_count(); ++i) {
    parts[i] = {node.input(i), node.input(i).bytes() / rows};
  }
  return context.Bind(ConcatCall{parts, node.input_count(), rows, node.output(0)});
}

bool PreparePad(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  int padded_axes = input.shape.rank();
  while (padded_axes > 0 && input.shape[padded_axes - 1] == output.shape[padded_axes - 1]) {
    --padded_axes;
  }
  return VisitWord(input.type, [&](auto word_tag) {
    using Word = decltype(word_tag);
    return context.Bind(PadCall<Word>{
        input, node.input(ops::kPadValue), output, input.shape, node.get(ops::kAmounts).data(),
        padded_axes, node.get(ops::kPadMode), static_cast<Word>(input.zero_point())});
  });
}

}  // namespace octavo::reference
