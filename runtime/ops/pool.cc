#include "runtime/ops/pool.h"

#include <array>

namespace octavo::ops {
namespace {

constexpr AttributeSpec kAttributes[] = {kWindowSize,  kStrides, kPadding,
                                         kSamePadding, kClamp,   kCodeRange};

Status Describe(const NodeView& node, Pool& pool) {
  const TensorView input = node.input(0);
  OCTAVO_TRY(CheckRank("input", input, 4));
  const auto size = node.get(kWindowSize);
  OCTAVO_TRY(ReadWindow(node, input.shape, size[0], size[1], pool.window));
  for (const WindowAxis& axis : {pool.window.rows, pool.window.columns}) {
    if (axis.padding >= axis.taps || axis.Position(axis.output - 1, 0) >= axis.input) {
      return InvalidModel("a window lies wholly in the padding");
    }
  }
  pool.batch = input.shape[0];
  pool.channels = input.shape[3];
  return {};
}

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  Pool pool;
  OCTAVO_TRY(Describe(node, pool));
  shape = {pool.batch, pool.window.rows.output, pool.window.columns.output, pool.channels};
  return {};
}

Status Check(const NodeView& node) {
  const TensorView input = node.input(0);
  if (input.type != DataType::kFloat32) OCTAVO_TRY(CheckQuantized("input", input));
  OCTAVO_TRY(CheckSameCodes(input, node.output(0)));
  return CheckActivation(node);
}

}  // namespace

constexpr Family kPoolFamily{.attributes = kAttributes, .infer = Infer, .check = Check};

Pool ReadPool(const NodeView& node) {
  Pool pool;
  (void)Describe(node, pool);
  return pool;
}

}  // namespace octavo::ops
