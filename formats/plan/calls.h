// Each node as a call whose constants are in the plan, laid out for the target.

#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "formats/plan/blob.h"
#include "formats/plan/target.h"
#include "graph/compile/owned_model.h"
#include "kernels/cpu/small/small.h"
#include "runtime/plan/stored_node.h"

namespace octavo::plan {

// A StoredNodeCall that lacks its offsets.
struct ReferenceCall {
  StoredNodeCall call;
  std::vector<TensorId> tensors;  // The plan's id for each arena tensor of the stored model.
};

struct NodeCall {
#define OCTAVO_ALTERNATIVE(name, Call) , small::Call
  std::variant<ReferenceCall OCTAVO_SMALL_CALLS(OCTAVO_ALTERNATIVE)> call;
#undef OCTAVO_ALTERNATIVE
  std::string kernel;  // Its symbol, after "octavo_plan_".
  uint64_t scratch_bytes = 0;
};

std::vector<NodeCall> DescribeNodes(const OwnedModel& model, const FirmwareTarget& target,
                                    Blob& blob);

}  // namespace octavo::plan
