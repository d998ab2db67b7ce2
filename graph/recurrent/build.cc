#include "graph/recurrent/build.h"

#include "support/error.h"

namespace octavo {

RecurrentOutputs AddRecurrent(Builder& builder, const Operator& op, RecurrentInputs inputs,
                              Attributes attributes, TensorId into) {
  Graph& graph = builder.graph();
  const TensorId sequence = inputs[ops::kSequence];
  const TensorId weights = inputs[ops::kRecurrentWeights + ops::kForgetGate];
  if (sequence == kNoTensor || weights == kNoTensor || builder.rank(sequence) != 3 ||
      builder.rank(weights) != 2) {
    throw Error("it needs a sequence of rank 3, and matrices of weights");
  }
  Node node{"", &op, {}, {}, std::move(attributes)};
  const Dim batch = builder.dims(sequence)[GraphNode(graph, node).get(ops::kTimeMajor) ? 1 : 0];
  const auto start_at_zero = [&](TensorId& state, int32_t extent) {
    if (state == kNoTensor) state = builder.BroadcastTo(builder.Constant({}, {0}), {batch, extent});
  };
  start_at_zero(inputs[ops::kFirstCell], builder.shape(weights)[0]);
  if (&op == &ops::kLstm) start_at_zero(inputs[ops::kFirstHidden], builder.shape(weights)[1]);
  if (into == kNoTensor)
    into = builder.TemporaryLike(inputs[&op == &ops::kLstm ? ops::kFirstHidden : ops::kFirstCell]);
  const RecurrentOutputs outputs{into, builder.TemporaryLike(into),
                                 builder.TemporaryLike(inputs[ops::kFirstCell])};
  node.name = graph[into].name;
  node.inputs.assign(inputs.begin(), inputs.end());
  while (node.inputs.back() == kNoTensor) node.inputs.pop_back();
  node.outputs = {outputs.sequence, outputs.hidden, outputs.cell};
  builder.Append(std::move(node));
  return outputs;
}

}  // namespace octavo
