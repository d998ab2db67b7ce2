#include "runtime/ops/resize.h"

#include "graph/lowering/families.h"
#include "support/error.h"

namespace octavo::lowering {

Attributes LowerResize(const NodeView& node) {
  const Shape output = node.output(0).shape;
  Ints positions(2 * (size_t{0} + output[1] + output[2]));
  ThrowIfFailed(WriteResizePositions(node, positions.data()));
  return {{ops::kPositions, positions}};
}

}  // namespace octavo::lowering
