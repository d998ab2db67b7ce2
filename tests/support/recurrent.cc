#include "tests/support/recurrent.h"

#include <cmath>

#include "graph/recurrent/build.h"
#include "tests/support/quantizing.h"

namespace octavo::testing {

Graph Recurrent(int variant, int32_t steps, int32_t batch, int32_t cells, State state) {
  constexpr int32_t kFeatures = 10;
  const bool gru = variant >= kGru;
  const bool time_major = variant % 3 == 0;
  const int32_t width = (variant & kProjected) != 0 ? cells - 3 : cells;
  Net net;
  RecurrentInputs inputs;
  inputs[ops::kSequence] =
      net.Input(time_major ? Shape{steps, batch, kFeatures} : Shape{batch, steps, kFeatures});
  const float reach = 1.5F / std::sqrt(static_cast<float>(cells));
  for (int gate = gru || (variant & kCoupled) != 0 ? 1 : 0; gate < ops::kGateCount; ++gate) {
    inputs[ops::kInputWeights + gate] = net.Random({cells, kFeatures}, -0.5F, 0.5F);
    inputs[ops::kRecurrentWeights + gate] = net.Random({cells, width}, -reach, reach);
    inputs[ops::kGateBiases + gate] = net.Random({cells}, -0.5F, 0.5F);
    if ((variant & kPeephole) != 0 && gate != ops::kCandidate)
      inputs[ops::kPeepholes + gate] = net.Random({cells}, -0.5F, 0.5F);
    if ((variant & kNormalized) != 0)
      inputs[ops::kNormWeights + gate] = net.Random({cells}, 0.5F, 1);
  }
  if ((variant & kProjected) != 0) {
    inputs[ops::kProjection] = net.Random({width, cells}, -reach, reach);
    inputs[ops::kProjectionBias] = net.Random({width}, -0.1F, 0.1F);
  }
  Attributes attributes{{ops::kTimeMajor, Ints{time_major}},
                        {ops::kReverse, Ints{variant % 5 == 1}}};
  if (variant == kGru) {
    attributes.Set(ops::kResetAfter, true);
    inputs[ops::kCandidateRecurrentBias] = net.Random({cells});
  }
  if (variant == kProjected) attributes.Set(ops::kClips, Floats{0.8F, 0.4F});
  const auto first = [&](const char* name, int32_t extent) {
    if (state == State::kLinked) return net.Input({batch, extent});
    return state == State::kNone
               ? kNoTensor
               : net.graph.AddTensor(
                     {.name = name, .shape = {batch, extent}, .kind = TensorKind::kState});
  };
  inputs[ops::kFirstCell] = first("c", cells);
  if (!gru) inputs[ops::kFirstHidden] = first("h", width);
  Builder builder(net.graph, "rnn");
  const RecurrentOutputs outputs = AddRecurrent(builder, gru ? ops::kGru : ops::kLstm, inputs,
                                                attributes, net.graph.AddTensor({"rnn"}));
  if (state == State::kInside) {
    builder.Assign(inputs[ops::kFirstCell], outputs.cell);
    if (!gru) builder.Assign(inputs[ops::kFirstHidden], outputs.hidden);
  }
  return net.Finish(state == State::kLinked
                        ? std::vector{outputs.sequence, outputs.cell, outputs.hidden}
                        : std::vector{outputs.sequence});
}

}  // namespace octavo::testing
