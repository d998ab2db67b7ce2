// Compares the gates and cells inside fused recurrent nodes, which no tensor of a model holds.

#pragma once

#include <string>
#include <vector>

#include "graph/compile/runner.h"
#include "graph/ir/attributes.h"
#include "graph/ir/range.h"

namespace octavo {

struct InnerValues {
  std::string role;  // "forget_gate"
  DataType type;
  Range range;  // What it can hold; empty in float.
  Floats values;
};

// Over all steps, in the order that they are computed. `node` is recurrent, and is next to run.
std::vector<InnerValues> TraceGates(Runner& runner, int node);

}  // namespace octavo
