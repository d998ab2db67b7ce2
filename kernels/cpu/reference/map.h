// The loop of every kernel that maps each element of its first input to one of its output.

#pragma once

#include <cstdint>

#include "runtime/backend.h"

namespace octavo::reference {

template <typename In, typename Out, typename Function>
struct MapCall {
  Operand input;
  Operand output;
  int32_t elements;
  Function function;

  void Run(const Frame& frame) const {
    const In* from = frame.Read<In>(input);
    Out* to = frame.Write<Out>(output);
    for (int32_t i = 0; i < elements; ++i) to[i] = static_cast<Out>(function(from[i]));
  }
};

template <typename In, typename Out, typename Function>
bool BindMap(PrepareContext& context, const Function& function) {
  const TensorView input = context.node().input(0);
  return context.Bind(
      MapCall<In, Out, Function>{input, context.node().output(0), input.elements(), function});
}

}  // namespace octavo::reference
