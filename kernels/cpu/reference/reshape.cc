#include <cstring>

#include "kernels/cpu/reference/reference.h"
#include "runtime/ops/rearrange.h"

namespace octavo::reference {
namespace {

struct CopyCall {
  Operand input;
  Operand output;
  size_t bytes;

  void Run(const Frame& frame) const {
    const auto* from = frame.Read<std::byte>(input);
    auto* to = frame.Write<std::byte>(output);
    if (from != to) std::memcpy(to, from, bytes);  // The planner usually makes them one.
  }
};

}  // namespace

bool PrepareReshape(PrepareContext& context) {
  const TensorView input = context.node().input(0);
  return context.Bind(CopyCall{input, context.node().output(0), input.bytes()});
}

bool PrepareAssign(PrepareContext& context) {
  const TensorView value = context.node().input(ops::kAssignValue);
  return context.Bind(CopyCall{value, context.node().input(0), value.bytes()});
}

}  // namespace octavo::reference
