#include "formats/tflite/cut.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "support/flat_list.h"

namespace octavo::tflite {
namespace {

bool Is(const Model& model, const Operator& op, BuiltinOperator code) {
  return op.opcode_index() < flatbuffers::VectorLength(model.operator_codes()) &&
         model.operator_codes()->Get(op.opcode_index())->builtin_code() == code;
}

// A part that reads a variable also needs what initializes and assigns it. So each variable is one
// more tensor, which its handles read.
void WireVariables(const Model& model, const SubGraph& subgraph, Wiring& wiring) {
  std::map<std::string, int32_t> by_name;
  std::map<int32_t, int32_t> by_handle;
  const auto add = [&] {
    wiring.tensors.emplace_back();
    return static_cast<int32_t>(wiring.tensors.size() - 1);
  };
  const int32_t initial_values = add();
  for (size_t i = 0; i < wiring.steps.size(); ++i) {
    const Operator& op = *subgraph.operators()->Get(i);
    Wiring::Step& step = wiring.steps[i];
    if (const auto* handle = op.builtin_options_as<VarHandleOptions>();
        handle != nullptr && !step.writes.empty()) {
      const std::string name = flatbuffers::GetString(handle->container()) + "/" +
                               flatbuffers::GetString(handle->shared_name());
      if (!by_name.contains(name)) by_name[name] = add();
      by_handle[step.writes[0]] = by_name[name];
      step.reads = {by_name[name], initial_values};
    } else if (Is(model, op, BuiltinOperator::CALL_ONCE)) {
      step.writes = {initial_values};
    } else if (Is(model, op, BuiltinOperator::ASSIGN_VARIABLE) && !step.reads.empty() &&
               by_handle.contains(step.reads[0])) {
      step.writes = {by_handle[step.reads[0]]};
    }
  }
}

}  // namespace

Part ChoosePart(const Model& model, const SubGraph& subgraph, const Cut& cut) {
  Part whole{std::vector<size_t>(flatbuffers::VectorLength(subgraph.operators())),
             ToVector(subgraph.inputs()), ToVector(subgraph.outputs())};
  std::iota(whole.steps.begin(), whole.steps.end(), 0);
  if (cut.empty()) return whole;

  Wiring wiring{{}, {}, whole.inputs, whole.outputs};
  for (size_t i = 0; i < flatbuffers::VectorLength(subgraph.tensors()); ++i)
    wiring.tensors.emplace_back(flatbuffers::GetCstring(subgraph.tensors()->Get(i)->name()));
  for (const size_t i : whole.steps) {
    const Operator& op = *subgraph.operators()->Get(i);
    wiring.steps.push_back({"", ToVector(op.inputs()), ToVector(op.outputs())});
  }
  WireVariables(model, subgraph, wiring);
  return FindPart(wiring, cut);
}

}  // namespace octavo::tflite
