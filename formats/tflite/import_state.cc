#include <algorithm>

#include "formats/tflite/translators.h"
#include "runtime/ops/all.h"

namespace octavo::tflite {
namespace {

void VarHandle(OperatorReader& reader) {
  const auto& options = reader.options<VarHandleOptions>();
  std::string name = flatbuffers::GetString(options.container());
  name += (name.empty() ? "" : "/") + std::string(flatbuffers::GetString(options.shared_name()));
  reader.importer().handles[reader.output()] = name;
}

// The state that input 0 names. The first use gives it its type and shape, and the first
// quantized use its scale: TensorFlow Lite leaves that off initial values.
TensorId Variable(OperatorReader& reader, TensorId like) {
  Importer& importer = reader.importer();
  Graph& graph = importer.graph;
  const auto handle = importer.handles.find(reader.input(0));
  if (handle == importer.handles.end()) throw Error("input 0 is not a variable's handle");
  const auto [entry, added] = importer.variables.try_emplace(handle->second);
  if (added) {
    entry->second = graph.AddTensor({.name = handle->second,
                                     .type = graph[like].type,
                                     .shape = graph[like].shape,
                                     .kind = TensorKind::kState});
  }
  if (!importer.initializing && graph[entry->second].quantization.empty()) {
    graph[entry->second].quantization = graph[like].quantization;
  }
  return entry->second;
}

void ReadVariable(OperatorReader& reader) {
  reader.Copy(Variable(reader, reader.output()), reader.output());
}

void AssignVariable(OperatorReader& reader) {
  const TensorId value = reader.input(1);
  const TensorId state = Variable(reader, value);
  if (!reader.importer().initializing) return reader.Assign(state, value);
  Graph& graph = reader.graph();
  if (!graph[value].is_constant()) {
    throw Error("the initial value of '{}' is not a constant", graph[state].name);
  }
  graph[state].data = graph[value].data;
}

void CallOnce(OperatorReader& reader) {
  Importer& importer = reader.importer();
  importer.initializing = true;
  importer.Inline(reader.options<CallOnceOptions>().init_subgraph_index(), {});
  importer.initializing = false;
}

void If(OperatorReader& reader) {
  const auto& options = reader.options<IfOptions>();
  const bool taken = reader.Numbers(reader.input(0), "condition") != std::vector<double>{0};
  const std::vector<TensorId> results = reader.importer().Inline(
      taken ? options.then_subgraph_index() : options.else_subgraph_index(),
      {reader.inputs().begin() + 1, reader.inputs().end()});
  for (size_t i = 0; i < results.size(); ++i) reader.Copy(results[i], reader.output(i));
}

// Each filter's newest feature joins a sliding memory, and each unit is a weighted sum over the
// memories of `rank` filters: a grouped convolution.
void Svdf(OperatorReader& reader) {
  const auto& options = reader.options<SVDFOptions>();
  Graph& graph = reader.graph();
  const TensorId state = reader.input(4);
  const Shape time = reader.shape(reader.input(2));
  const int32_t rank = options.rank();
  ThrowIfFailed(ops::CheckRank("input", graph.View(reader.input(0)), 2));
  ThrowIfFailed(CheckTensor(graph.View(reader.input(2))));
  if (time.rank() != 2 || rank < 1 || time[0] % rank != 0) {
    throw Error("time weights of shape {} do not fit rank {}", ToString(time), rank);
  }
  const int32_t batch = reader.shape(reader.input(0))[0];
  const int32_t units = time[0] / rank;
  graph[state].shape = {batch, time[0], time[1]};

  Attributes attributes{{ops::kFloatRatio, true}};
  const TensorId features = reader.Add(ops::kFullyConnected, {reader.input(0), reader.input(1)},
                                       attributes, reader.TemporaryLike(state));
  const TensorId memory = reader.Concat(
      {reader.Slice(state, 2, 1, INT32_MAX), reader.Reshape(features, {batch, time[0], 1})}, 2);
  reader.Assign(state, memory);

  TensorId bias = reader.optional_input(3);
  if (graph[state].quantization.empty()) {
    attributes = WithActivation(options.fused_activation_function());
  } else if (bias == kNoTensor) {  // Its absence would select another rounding.
    bias = reader.Constant(DataType::kInt32, {units}, MakeData(Ints(units)));
  }
  const TensorId sums = reader.Add(ops::kConv,
                                   {reader.Reshape(memory, {batch, 1, 1, -1}),
                                    reader.Reshape(reader.input(2), {units, 1, 1, -1}), bias},
                                   attributes, reader.TemporaryLike(reader.output()));
  reader.Reshape(sums, {batch, units}, reader.output());
}

}  // namespace

std::vector<Translator> StateTranslators() {
  return {
      {BuiltinOperator::ASSIGN_VARIABLE, AssignVariable},
      {BuiltinOperator::CALL_ONCE, CallOnce},
      {BuiltinOperator::IF, If},
      {BuiltinOperator::READ_VARIABLE, ReadVariable},
      {BuiltinOperator::SVDF, Svdf},
      {BuiltinOperator::VAR_HANDLE, VarHandle},
  };
}

}  // namespace octavo::tflite
