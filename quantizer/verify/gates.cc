#include "quantizer/verify/gates.h"

#include <algorithm>

#include "graph/recurrent/expand.h"
#include "kernels/cpu/reference/recurrent_trace.h"

namespace octavo {

// The node runs in memory of its own, so that the model's run is not disturbed.
std::vector<InnerValues> TraceGates(Runner& runner, int node) {
  using reference::RecurrentTrace;
  const Model& model = runner.model();
  const ModelNode view = model.node(node);
  const ops::Recurrence shape = ops::ReadRecurrence(view);
  Bytes arena;
  std::vector<uint32_t> offsets(model.arena_tensor_count());
  const auto place = [&](const TensorView& tensor) {
    offsets[Index(tensor.id)] = static_cast<uint32_t>(arena.size());
    arena.resize(arena.size() + AlignUp(tensor.bytes(), sizeof(float)));
    return std::span(arena).subspan(offsets[Index(tensor.id)]);
  };
  for (int i = 0; i < view.input_count(); ++i) {
    const TensorView input = view.input(i);
    if (input.present() && !input.is_constant())
      std::ranges::copy(runner.interpreter().tensor(input.id), place(input).begin());
  }
  for (int i = 0; i < view.output_count(); ++i) place(view.output(i));

  const TensorView cell = view.output(ops::kLastCell);
  std::vector<InnerValues> inner;
  inner.reserve(RecurrentTrace::kCell + 1);
  RecurrentTrace trace{};
  for (int role = 0; role <= RecurrentTrace::kCell; ++role) {
    const bool is_cell = role == RecurrentTrace::kCell;
    Range range;
    if (cell.is_quantized()) {
      const float top = is_cell ? 32768 * cell.quantization.scale() : 1;
      range = {is_cell || role == ops::kCandidate ? -top : 0, top};
    }
    inner.push_back({is_cell ? "cell" : GateName(shape, role), cell.type, range,
                     Floats(size_t{1} * shape.batch * shape.steps * shape.cells)});
    trace.next[role] = inner.back().values.data();
  }
  Floats scratch(size_t{ops::kGateCount} * shape.cells);
  reference::TraceRecurrent(
      view, {arena.data(), offsets.data(), reinterpret_cast<std::byte*>(scratch.data())}, trace);
  return inner;
}

}  // namespace octavo
