#include "runtime/ops/window.h"

#include <algorithm>

namespace octavo::ops {
namespace {

int32_t ValueOr(Span<const int32_t> values, size_t index, int32_t otherwise) {
  return values.empty() ? otherwise : values[index];
}

Status ReadAxis(const NodeView& node, size_t index, int32_t input, int32_t taps, WindowAxis& axis) {
  const char* name = index == 0 ? "height" : "width";
  const int32_t stride = ValueOr(node.get(kStrides), index, 1);
  const int32_t dilation = ValueOr(node.get(kDilations), index, 1);
  if (taps < 1 || stride < 1 || dilation < 1) {
    return InvalidModel(
        "the window's {} is {} with stride {} and dilation {}; each must be positive", name, taps,
        stride, dilation);
  }
  const int64_t span = int64_t{taps - 1} * dilation + 1;
  int64_t before = ValueOr(node.get(kPadding), 2 * index, 0);
  int64_t after = ValueOr(node.get(kPadding), 2 * index + 1, 0);
  if (before < 0 || after < 0) return InvalidModel("the padding of the {} is negative", name);
  if (node.get(kSamePadding)) {
    const int64_t total = std::max<int64_t>((input - 1) / stride * stride + span - input, 0);
    before = total / 2;
    after = total - before;
  }
  const int64_t padded = before + input + after;
  if (padded > INT32_MAX) return Unsupported("the padded {} of {} is too large", name, padded);
  if (span > padded) {
    return InvalidModel("the window spans {} but the padded {} is {}", span, name, padded);
  }
  axis = {.input = input,
          .output = static_cast<int32_t>(padded - span) / stride + 1,
          .taps = taps,
          .stride = stride,
          .dilation = dilation,
          .padding = static_cast<int32_t>(before)};
  return {};
}

}  // namespace

Status ReadWindow(const NodeView& node, const Shape& input, int32_t row_taps, int32_t column_taps,
                  Window& window) {
  if (node.get(kSamePadding) && node.has(kPadding)) {
    return InvalidModel("it has both 'same_padding' and 'padding'");
  }
  OCTAVO_TRY(ReadAxis(node, 0, input[1], row_taps, window.rows));
  return ReadAxis(node, 1, input[2], column_taps, window.columns);
}

}  // namespace octavo::ops
