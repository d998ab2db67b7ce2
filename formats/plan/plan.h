// Prepares a model ahead of time for a microcontroller. runtime/plan/format.h has the result's
// layout.
//
//   describe each node as a call ─▶ group calls into stages ─▶ place tensors ─▶ write steps

#pragma once

#include <string>
#include <vector>

#include "formats/plan/target.h"
#include "graph/compile/owned_model.h"
#include "kernels/cpu/small/linkable.h"

namespace octavo {

struct FirmwarePlan {
  struct Node {
    std::string kernel;  // A call of the small back end, "reference", or "none" for a view.
    bool in_place = false;
    int32_t patches = 1;
  };

  int64_t flash_bytes() const { return std::ssize(bytes) + code_bytes; }
  int64_t ram_bytes() const;

  Bytes bytes;
  std::vector<LinkableKernel> kernels;  // In the order in which steps number them.
  std::vector<Node> nodes;
  size_t interpreter_bytes = 0;
  int64_t code_bytes = 0;  // An estimate, for the kernels and the C interface.
};

// For a model with fixed shapes. An Error if the target's arena limit cannot be met.
FirmwarePlan MakePlan(const OwnedModel& model, const FirmwareTarget& target);

}  // namespace octavo
