#include "quantizer/tflite/import.h"

#include <algorithm>
#include <map>
#include <string>

#include "quantizer/error.h"
#include "quantizer/graph/check.h"
#include "quantizer/tflite/translators.h"

namespace octavo {
namespace tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;

const Model& Verify(std::span<const std::byte> bytes) {
  // Constants may follow the FlatBuffer, and take the file past what one can address.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  if (!VerifyModelBuffer(verifier)) throw Error("the .tflite file is cut short or damaged");
  const Model& model = *GetModel(bytes.data());
  if (model.version() != kSchemaVersion) {
    throw Error("the .tflite file has schema version {}, expected {}", model.version(),
                kSchemaVersion);
  }
  if (flatbuffers::VectorLength(model.subgraphs()) == 0) throw Error("the model has no graph");
  return model;
}

struct Code {
  std::string name;
  const Translator* translator = nullptr;  // Null for an unsupported operator.
};

Code ReadCode(const OperatorCode& stored) {
  // Codes below 127 were once a byte, and writers may fill in either field.
  const auto code =
      std::max(stored.builtin_code(), BuiltinOperator{stored.deprecated_builtin_code()});
  if (code == BuiltinOperator::CUSTOM) {
    return {fmt::format("custom operator '{}'", flatbuffers::GetCstring(stored.custom_code()))};
  }
  Code result{EnumNameBuiltinOperator(code)};
  if (result.name.empty()) result.name = fmt::format("builtin {}", static_cast<int>(code));
  for (const auto table : {LayerTranslators(), ElementwiseTranslators(), MovementTranslators()}) {
    const auto found = std::ranges::find(table, code, &Translator::code);
    if (found != table.end()) result.translator = &*found;
  }
  return result;
}

// The code of each operator in turn. Fails once, with every one that is unsupported.
std::vector<Code> ReadCodes(const Model& model, const SubGraph& subgraph) {
  std::vector<Code> codes;
  std::map<std::string, int> unsupported;
  const size_t known = flatbuffers::VectorLength(model.operator_codes());
  for (size_t i = 0; i < flatbuffers::VectorLength(subgraph.operators()); ++i) {
    const uint32_t index = subgraph.operators()->Get(i)->opcode_index();
    if (index >= known) throw Error("operator {} has code {}, but there are {}", i, index, known);
    codes.push_back(ReadCode(*model.operator_codes()->Get(index)));
    if (codes.back().translator == nullptr) ++unsupported[codes.back().name];
  }
  if (unsupported.empty()) return codes;
  std::string list;
  for (const auto& [name, count] : unsupported) {
    list += fmt::format("{}{} ({} {})", list.empty() ? "" : ", ", name, count,
                        count == 1 ? "node" : "nodes");
  }
  throw Error("unsupported {}: {}", unsupported.size() == 1 ? "operator" : "operators", list);
}

Graph Import(std::span<const std::byte> bytes, std::span<const InputShape> shapes) {
  const Model& model = Verify(bytes);
  const SubGraph& subgraph = *model.subgraphs()->Get(0);
  const std::vector<Code> codes = ReadCodes(model, subgraph);

  Graph graph;
  TensorReader tensors(bytes, model, subgraph, graph);
  WithContext("the model's inputs", [&] {
    for (const int32_t i : ToVector(subgraph.inputs()))
      graph.inputs.push_back(tensors.GetWritten(i));
  });
  SetInputShapes(graph, shapes);
  for (size_t i = 0; i < codes.size(); ++i) {
    WithContext(fmt::format("operator {} ({})", i, codes[i].name), [&] {
      OperatorReader reader(*subgraph.operators()->Get(i), tensors, graph);
      codes[i].translator->translate(reader);
    });
  }
  WithContext("the model's outputs", [&] {
    for (const int32_t i : ToVector(subgraph.outputs())) graph.outputs.push_back(tensors.Get(i));
  });
  if (graph.outputs.empty()) throw Error("the model has no output");
  Validate(graph);
  return graph;
}

}  // namespace
}  // namespace tflite

bool IsTfliteFile(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && tflite::ModelBufferHasIdentifier(bytes.data());
}

Graph ImportTflite(std::span<const std::byte> bytes, std::span<const InputShape> shapes) {
  return tflite::Import(bytes, shapes);
}

}  // namespace octavo
