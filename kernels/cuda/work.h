// A run of supported nodes, with the groups among them that become one kernel.

#pragma once

#include <variant>
#include <vector>

#include "runtime/groups/byte_group.h"
#include "runtime/groups/row_group.h"

namespace octavo::cuda {

// Neighbouring nodes that are translated together.
struct Unit {
  int nodes = 1;
  std::variant<std::monostate, ByteGroup, RowGroup> group = {};
};

struct Work {
  std::vector<const NodeView*> nodes;
  std::vector<Unit> units;
  std::vector<TensorId> results;  // Those of the nodes' outputs that outlive the run.
};

// The longest that starts with the node on offer.
Unit FindUnit(const PrepareContext& context);

}  // namespace octavo::cuda
