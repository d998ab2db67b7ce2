// LSTM, UNIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_LSTM.

#include "formats/tflite/translators.h"
#include "formats/tflite/vocabulary.h"
#include "graph/recurrent/build.h"

namespace octavo::tflite {
namespace {

// `first` is where the direction's parameters start, and `state` where its two variables are.
RecurrentInputs ReadInputs(OperatorReader& reader, TensorId sequence, size_t first, size_t state,
                           bool has_norm) {
  RecurrentInputs inputs;
  for (size_t i = 0; i < std::size(kLstmOperands); ++i) {
    const int ours = kLstmOperands[i];
    const bool is_norm = ours >= ops::kNormWeights && ours < ops::kGateBiases;
    if (ours >= ops::kInputWeights && (has_norm || !is_norm))
      inputs[ours] = reader.optional_input(first + i - 1);
  }
  inputs[ops::kSequence] = sequence;
  inputs[ops::kFirstHidden] = reader.input(state);
  inputs[ops::kFirstCell] = reader.input(state + 1);
  for (int i = ops::kPeepholes;
       i < ops::kNormWeights && reader.type(sequence) == DataType::kFloat32; ++i) {
    if (inputs[i] != kNoTensor) inputs[i] = reader.Dequantized(inputs[i]);
  }
  return inputs;
}

// The five intermediates hold the scales of the inner tensors.
void ReadInnerScales(OperatorReader& reader, bool normalized, Attributes& attributes) {
  const Ints indices = ToVector(reader.stored().intermediates());
  if (indices.size() != 5)
    throw Error("it has {} intermediate tensors, expected the 5 of an 8x8_16 LSTM", indices.size());
  Floats scales;
  Quantization last;
  for (const int32_t index : indices) {
    last = reader.tensors().QuantizationOf(index);
    const bool is_gate = scales.size() < ops::kGateCount;
    scales.push_back(last.empty() || (is_gate && !normalized) ? 0x1p-12F : last.scales[0]);
  }
  if (last.empty()) throw Error("its last intermediate tensor has no scale");
  attributes.Set(ops::kInnerScales, scales);
  attributes.Set(ops::kHiddenCodes, Ints{last.zero_points[0], 8});
}

template <typename Options>
TensorId AddDirection(OperatorReader& reader, const RecurrentInputs& inputs, bool time_major,
                      bool reverse, TensorId into) {
  const auto& options = reader.options<Options>();
  if (options.fused_activation_function() != ActivationFunctionType::TANH) {
    throw Error("its activation is {}, and only TANH is supported",
                EnumNameActivationFunctionType(options.fused_activation_function()));
  }
  Attributes attributes{{ops::kTimeMajor, Ints{time_major}},
                        {ops::kReverse, Ints{reverse}},
                        {ops::kClips, Floats{options.cell_clip(), options.proj_clip()}}};
  Graph& graph = reader.graph();
  const TensorId sequence = inputs[ops::kSequence];
  if (reader.type(sequence) != DataType::kFloat32)
    ReadInnerScales(reader, inputs[ops::kNormWeights + ops::kForgetGate] != kNoTensor, attributes);
  ThrowIfFailed(ops::CheckRank("the sequence", graph.View(sequence), 3));
  const TensorId weights = inputs[ops::kRecurrentWeights + ops::kForgetGate];
  if (weights == kNoTensor) throw Error("the forget gate's weights are missing");
  for (const int state : {ops::kFirstHidden, ops::kFirstCell}) {
    octavo::Tensor& variable = graph[inputs[state]];
    if (variable.kind != TensorKind::kState)
      throw Error("its state '{}' is not a variable tensor", variable.name);
    variable.shape = {reader.dims(sequence)[time_major ? 1 : 0].fixed(),
                      reader.shape(weights)[state == ops::kFirstCell ? 0 : 1]};
    variable.data = nullptr;
  }
  const RecurrentOutputs outputs = AddRecurrent(reader, ops::kLstm, inputs, attributes, into);
  reader.Assign(inputs[ops::kFirstHidden], outputs.hidden);
  reader.Assign(inputs[ops::kFirstCell], outputs.cell);
  return outputs.sequence;
}

constexpr size_t kState = 18;

void Step(OperatorReader& reader) {
  if (reader.options<LSTMOptions>().kernel_type() != 0)
    throw Error("the BASIC kernel is not supported");
  const TensorId input = reader.input(0);
  const TensorId sequence = reader.Reshape(input, {1, -1, reader.shape(input).last()});
  const TensorId result = AddDirection<LSTMOptions>(
      reader, ReadInputs(reader, sequence, 1, kState, true), true, false, kNoTensor);
  reader.Reshape(result, WithoutAxis(reader.shape(result), 0), reader.output());
}

void Sequence(OperatorReader& reader) {
  using Options = UnidirectionalSequenceLSTMOptions;
  if (reader.options<Options>().diagonal_recurrent_tensors())
    throw Error("diagonal recurrent weights are not supported");
  AddDirection<Options>(reader, ReadInputs(reader, reader.input(0), 1, kState, true),
                        reader.options<Options>().time_major(), false, reader.output());
}

void Bidirectional(OperatorReader& reader) {
  using Options = BidirectionalSequenceLSTMOptions;
  constexpr size_t kAuxiliary = 39;
  for (size_t i = kAuxiliary + 1; i < reader.inputs().size(); ++i) {
    if (reader.inputs()[i] != kNoTensor) throw Error("auxiliary weights are not supported");
  }
  const auto& options = reader.options<Options>();
  std::vector<TensorId> results;
  for (const size_t side : {0, 1}) {
    // Without weights of its own, an auxiliary input feeds the backward direction.
    const TensorId sequence = side == 1 && reader.optional_input(kAuxiliary) != kNoTensor
                                  ? reader.input(kAuxiliary)
                                  : reader.input(0);
    results.push_back(AddDirection<Options>(
        reader, ReadInputs(reader, sequence, 1 + 17 * side, 35 + 2 * side, false),
        options.time_major(), side == 1,
        options.merge_outputs() ? kNoTensor : reader.output(side)));
  }
  if (options.merge_outputs()) reader.Concat(results, 2, reader.output());
}

}  // namespace

std::vector<Translator> RecurrentTranslators() {
  return {
      {BuiltinOperator::BIDIRECTIONAL_SEQUENCE_LSTM, Bidirectional},
      {BuiltinOperator::LSTM, Step},
      {BuiltinOperator::UNIDIRECTIONAL_SEQUENCE_LSTM, Sequence},
      {BuiltinOperator::WHILE, TranslateWhile},
  };
}

}  // namespace octavo::tflite
