// The loops of kernels that map each element, or each row, of their first input to their output.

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
    const Function local = function;  // The results cannot alias this copy.
    for (int32_t i = 0, end = elements; i < end; ++i) to[i] = static_cast<Out>(local(from[i]));
  }
};

template <typename In, typename Out, typename Function>
bool BindMap(PrepareContext& context, const Function& function) {
  const TensorView input = context.node().input(0);
  return context.Bind(
      MapCall<In, Out, Function>{input, context.node().output(0), input.elements(), function});
}

template <typename In, typename Out, typename RowFunction>
struct RowsCall {
  Operand input;
  Operand output;
  int32_t elements;
  int32_t length;
  RowFunction function;

  void Run(const Frame& frame) const {
    for (int32_t start = 0; start < elements; start += length) {
      const Span<const In> row(frame.Read<In>(input) + start, length);
      if constexpr (std::is_invocable_v<RowFunction, const Frame&, decltype(row), Out*>) {
        function(frame, row, frame.Write<Out>(output) + start);
      } else {
        function(row, frame.Write<Out>(output) + start);
      }
    }
  }
};

// `function` takes a row along the last axis and where its results go, after the Frame if it
// needs that.
template <typename In, typename Out, typename RowFunction>
bool BindRows(PrepareContext& context, RowFunction function) {
  const TensorView input = context.node().input(0);
  return context.Bind(RowsCall<In, Out, RowFunction>{
      input, context.node().output(0), input.elements(), input.shape.last(), function});
}

}  // namespace octavo::reference
