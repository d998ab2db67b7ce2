// Adds a fused LSTM or GRU to a graph that is being built.

#pragma once

#include <array>

#include "graph/edit/builder.h"
#include "runtime/ops/recurrent.h"

namespace octavo {

// By ops::RecurrentInput, which says what each is.
struct RecurrentInputs : std::array<TensorId, ops::kRecurrentInputCount> {
  RecurrentInputs() { fill(kNoTensor); }
};

struct RecurrentOutputs {
  TensorId sequence;
  TensorId hidden;  // The last one.
  TensorId cell;    // The last one. Of a GRU this is the state to carry over.
};

// `op` is ops::kLstm or ops::kGru, whose first state goes in ops::kFirstCell. A float node's
// omitted first state is zero. The sequence goes `into` that tensor if one is given, and names the
// node.
RecurrentOutputs AddRecurrent(Builder& builder, const Operator& op, RecurrentInputs inputs,
                              Attributes attributes = {}, TensorId into = kNoTensor);

}  // namespace octavo
