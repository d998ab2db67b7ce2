// Extents as data, and results whose size depends on the data.

#include "runtime/ops/open.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/reference/box.h"
#include "kernels/cpu/reference/reference.h"

namespace octavo::reference {
namespace {

template <typename T>
struct ExtentsCall {
  Span<const int32_t> values;
  Operand output;

  void Run(const Frame& frame) const {
    std::transform(values.begin(), values.end(), frame.Write<T>(output),
                   [](int32_t value) { return static_cast<T>(value); });
  }
};

template <typename T>
struct SequenceCall {
  Operand first;
  Operand step;
  Operand output;
  int32_t count;

  void Run(const Frame& frame) const {
    const T start = *frame.Read<T>(first);
    const T stride = *frame.Read<T>(step);
    for (int32_t i = 0; i < count; ++i)
      frame.Write<T>(output)[i] = ops::ArangeValue(start, stride, i);
  }
};

struct TrimCall {
  Operand input;
  Operand output;
  size_t rows;
  size_t input_bytes;  // Of a row.
  size_t output_bytes;

  void Run(const Frame& frame) const {
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(frame.Write<std::byte>(output) + row * output_bytes,
                  frame.Read<std::byte>(input) + row * input_bytes, output_bytes);
    }
  }
};

template <typename T>
struct NonZeroCall {
  Operand input;
  Operand positions;
  Operand count;
  Shape shape;

  void Run(const Frame& frame) const {
    const auto elements = static_cast<int32_t>(shape.elements());
    auto* result = frame.Write<int64_t>(positions);
    std::fill_n(result, shape.rank() * elements, 0);
    int32_t found = 0;
    for (int32_t i = 0; i < elements; ++i) {
      if (frame.Read<T>(input)[i] == 0) continue;
      for (int32_t axis = shape.rank(), rest = i; axis-- > 0; rest /= shape[axis])
        result[axis * elements + found] = rest % shape[axis];
      ++found;
    }
    *frame.Write<int64_t>(count) = found;
  }
};

// From any two opposite corners, or from a centre and a size.
Box ReadBox(const float* values, bool centred) {
  const float a = values[0];
  const float b = values[1];
  const float c = values[2];
  const float d = values[3];
  if (centred) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

struct SuppressionCall {
  Operand boxes;
  Operand scores;
  Operand rows;
  Operand count;
  Shape shape;  // Of the scores.
  int32_t limit;
  float max_overlap;
  float min_score;
  bool centred;

  // Leaves the boxes that it keeps at the start of `order`, the best first, and gives their number.
  int32_t Select(const float* corners, const float* own, int32_t* order) const {
    int32_t candidates = 0;
    for (int32_t i = 0; i < shape[2]; ++i) {
      if (own[i] > min_score) order[candidates++] = i;
    }
    std::sort(order, order + candidates,
              [&](int32_t a, int32_t b) { return own[a] == own[b] ? a < b : own[a] > own[b]; });
    int32_t kept = 0;
    for (int32_t i = 0; i < candidates && kept < limit; ++i) {
      const Box box = ReadBox(corners + 4 * order[i], centred);
      const auto hides = [&](int32_t better) {
        return box.Overlap(ReadBox(corners + 4 * better, centred)) > max_overlap;
      };
      if (std::none_of(order, order + kept, hides)) order[kept++] = order[i];
    }
    return kept;
  }

  void Run(const Frame& frame) const {
    auto* order = reinterpret_cast<int32_t*>(frame.scratch);
    auto* result = frame.Write<int64_t>(rows);
    std::fill_n(result, 3 * shape[0] * shape[1] * limit, 0);
    int64_t found = 0;
    for (int32_t list = 0; list < shape[0] * shape[1]; ++list) {
      const int32_t item = list / shape[1];
      const int32_t kept = Select(frame.Read<float>(boxes) + 4 * item * shape[2],
                                  frame.Read<float>(scores) + list * shape[2], order);
      for (int32_t i = 0; i < kept; ++i, ++found) {
        for (const int32_t index : {item, list % shape[1], order[i]}) *result++ = index;
      }
    }
    *frame.Write<int64_t>(count) = found;
  }
};

}  // namespace

bool PrepareExtents(PrepareContext& context) {
  const NodeView& node = context.node();
  return VisitType(node.output(0).type, [&](auto tag) {
    using T = decltype(tag);
    return context.Bind(ExtentsCall<T>{node.get(ops::kValues), node.output(0)});
  });
}

bool PrepareSequence(PrepareContext& context) {
  const NodeView& node = context.node();
  return VisitType(node.output(0).type, [&](auto tag) {
    using T = decltype(tag);
    return context.Bind(SequenceCall<T>{node.input(0), node.input(ops::kStep), node.output(0),
                                        node.get(ops::kCount)});
  });
}

bool PrepareTrim(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  const TensorView output = context.node().output(0);
  const size_t rows = ops::AxisSplit(input.shape, context.node().get(ops::kAxis)).outer;
  return context.Bind(TrimCall{input, output, rows, input.bytes() / rows, output.bytes() / rows});
}

bool PrepareNonZero(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  return VisitType(input.type, [&](auto tag) {
    using T = decltype(tag);
    return context.Bind(
        NonZeroCall<T>{input, node.output(0), node.output(ops::kFoundCount), input.shape});
  });
}

bool PrepareSuppression(PrepareContext& context) {
  const NodeView& node = context.node();
  const TensorView scores = node.input(ops::kBoxScores);
  context.RequestScratch(uint64_t{sizeof(int32_t)} * scores.shape[2]);
  return context.Bind(SuppressionCall{
      node.input(0), scores, node.output(0), node.output(ops::kFoundCount), scores.shape,
      std::min(scores.shape[2], node.get(ops::kCount)), node.get(ops::kMaxOverlap),
      node.get(ops::kMinScore), node.get(ops::kCentred)});
}

}  // namespace octavo::reference
