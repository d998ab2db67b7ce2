#include "formats/tflite/import.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "formats/tflite/cut.h"
#include "formats/tflite/metadata.h"
#include "formats/tflite/translators.h"
#include "formats/tflite/vocabulary.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "graph/passes/passes.h"
#include "support/error.h"

namespace octavo {
namespace tflite {
namespace {

bool IsWhole(std::span<const std::byte> bytes) {
  // Constants may follow the FlatBuffer, and take the file past what one can address.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  return VerifyModelBuffer(verifier);
}

const Model& Verify(std::span<const std::byte> bytes) {
  if (!IsWhole(bytes)) throw Error("the .tflite file is cut short or damaged");
  const Model& model = *GetModel(bytes.data());
  if (model.version() != kSchemaVersion) {
    throw Error("the .tflite file has schema version {}, expected {}", model.version(),
                kSchemaVersion);
  }
  if (flatbuffers::VectorLength(model.subgraphs()) == 0) throw Error("the model has no graph");
  return model;
}

struct KnownCode {
  std::string name;
  Translator translator;  // Without a function for an unsupported operator.
};

KnownCode ReadCustomCode(const OperatorCode& stored) {
  static const std::vector<CustomTranslator> kTables[] = {
      DetectionTranslators(), MediaPipeLayerTranslators(), WarpTranslators()};
  const std::string_view name = flatbuffers::GetCstring(stored.custom_code());
  KnownCode result{fmt::format("custom operator '{}'", name), {BuiltinOperator::CUSTOM, nullptr}};
  for (const std::vector<CustomTranslator>& table : kTables) {
    const auto found = std::ranges::find(table, name, &CustomTranslator::name);
    if (found == table.end()) continue;
    if (found->version == 0 || found->version == stored.version()) {
      result.translator.translate = found->translate;
    } else {
      result.name += fmt::format(" in version {}", stored.version());
    }
  }
  return result;
}

KnownCode ReadCode(const Model& model, const Operator& op) {
  static const std::vector<Translator> kTables[] = {LayerTranslators(),    ElementwiseTranslators(),
                                                    MovementTranslators(), ShapeTranslators(),
                                                    StateTranslators(),    RecurrentTranslators()};
  const size_t known = flatbuffers::VectorLength(model.operator_codes());
  if (op.opcode_index() >= known) {
    throw Error("an operator has code {}, but there are {}", op.opcode_index(), known);
  }
  const OperatorCode& stored = *model.operator_codes()->Get(op.opcode_index());
  // Codes below 127 were once a byte, and writers may fill in either field.
  const auto code =
      std::max(stored.builtin_code(), BuiltinOperator{stored.deprecated_builtin_code()});
  if (code == BuiltinOperator::CUSTOM) return ReadCustomCode(stored);
  KnownCode result{EnumNameBuiltinOperator(code), {code, nullptr}};
  if (result.name.empty()) result.name = fmt::format("builtin {}", static_cast<int>(code));
  for (const std::vector<Translator>& table : kTables) {
    const auto found = std::ranges::find(table, code, &Translator::code);
    if (found != table.end()) result.translator = *found;
  }
  return result;
}

// Fails once, with every operator that is unsupported.
void CheckCodes(const Model& model, const SubGraph& subgraph, const Part& part) {
  std::map<std::string, int> unsupported;
  for (const size_t i : part.steps) {
    const KnownCode code = ReadCode(model, *subgraph.operators()->Get(i));
    if (code.translator.translate == nullptr) ++unsupported[code.name];
  }
  if (unsupported.empty()) return;
  // Those of the loops and branches too. They alone are no fault until one is reached.
  std::set<const SubGraph*> counted = {&subgraph, model.subgraphs()->Get(0)};
  for (size_t i = 0; i < flatbuffers::VectorLength(model.signature_defs()); ++i) {
    const uint32_t index = model.signature_defs()->Get(i)->subgraph_index();
    if (index < model.subgraphs()->size()) counted.insert(model.subgraphs()->Get(index));
  }
  for (const SubGraph* body : *model.subgraphs()) {
    if (!counted.insert(body).second || body->operators() == nullptr) continue;
    for (const Operator* op : *body->operators()) {
      const KnownCode code = ReadCode(model, *op);
      if (code.translator.translate == nullptr) ++unsupported[code.name];
    }
  }
  ThrowIfAnyUnsupported(unsupported);
}

// Null for a file that has none, or none for its main subgraph when no key is given.
const SignatureDef* ChooseSignature(const Model& model, const std::string& key) {
  const SignatureDef* chosen = nullptr;
  std::set<uint32_t> subgraphs;
  std::string keys;
  for (size_t i = 0; i < flatbuffers::VectorLength(model.signature_defs()); ++i) {
    const SignatureDef* signature = model.signature_defs()->Get(i);
    const std::string_view own = flatbuffers::GetCstring(signature->signature_key());
    if (chosen == nullptr && (key.empty() ? signature->subgraph_index() == 0 : key == own))
      chosen = signature;
    subgraphs.insert(signature->subgraph_index());
    if (keys.size() < 1000) keys += fmt::format("{}'{}'", i == 0 ? "" : ", ", own.substr(0, 100));
  }
  if (key.empty() && subgraphs.size() > 1)
    throw Error("it has several signatures; choose one of {} with --signature", keys);
  if (!key.empty() && !subgraphs.empty() && chosen == nullptr)
    throw Error("it has no signature '{}'; it has {}", key, keys);
  if (chosen != nullptr && chosen->subgraph_index() >= model.subgraphs()->size()) {
    throw Error("signature '{}' refers to subgraph {}, but there are {}", key,
                chosen->subgraph_index(), model.subgraphs()->size());
  }
  return chosen;
}

void KeepSignature(const Source& source, const SignatureDef& signature, const SubGraph& subgraph,
                   Graph& graph) {
  std::string names = flatbuffers::GetString(signature.signature_key());
  names += '\0';
  for (const auto& [indices, aliases] : {std::pair(subgraph.inputs(), signature.inputs()),
                                         std::pair(subgraph.outputs(), signature.outputs())}) {
    for (const uint32_t index : ToVector(indices)) {
      for (size_t i = 0; i < flatbuffers::VectorLength(aliases); ++i) {
        if (aliases->Get(i)->tensor_index() != index) continue;
        names += flatbuffers::GetString(aliases->Get(i)->name());
        source.budget.Require(names.size());
        break;
      }
      names += '\0';
    }
  }
  graph.metadata[kSignatureKey] = names;
}

// The file gives an open axis some extent, and marks it in a second shape.
std::vector<DeclaredAxes> FindOpenAxes(const SubGraph& subgraph, const Part& part,
                                       const Graph& graph) {
  std::vector<DeclaredAxes> open;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Ints declared = ToVector(subgraph.tensors()->Get(part.inputs[i])->shape_signature());
    DeclaredAxes& axes = open.emplace_back(graph[graph.inputs[i]].shape.rank());
    for (size_t axis = 0; axis < std::min(axes.size(), declared.size()); ++axis) {
      if (declared[axis] < 0 && graph[graph.inputs[i]].shape[static_cast<int>(axis)] > 0)
        axes[axis] = "";
    }
  }
  return open;
}

Graph Import(const std::shared_ptr<const AlignedBuffer>& file, const ImportOptions& options) {
  Source source{file, file->span(), Verify(file->span())};
  Importer importer{source};
  Graph& graph = importer.graph;
  const SignatureDef* signature = ChooseSignature(source.model, options.signature);
  const SubGraph& subgraph =
      *source.model.subgraphs()->Get(signature != nullptr ? signature->subgraph_index() : 0);
  TensorReader tensors(source, subgraph, graph, importer.charged);
  const Part part = ChoosePart(source.model, subgraph, options.cut);
  CheckCodes(source.model, subgraph, part);
  WithContext("the model's inputs", [&] {
    for (const int32_t i : part.inputs) {
      graph.inputs.push_back(tensors.GetWritten(i));
    }
  });
  DeclareAxes(graph, FindOpenAxes(subgraph, part, graph), options);
  const std::vector<TensorId> declared = graph.inputs;
  FixInputs(graph, options.fixed_inputs);
  importer.Translate(subgraph, part.steps, tensors);
  WithContext("the model's outputs", [&] {
    for (const int32_t i : part.outputs) graph.outputs.push_back(tensors.Get(i));
  });
  if (graph.outputs.empty()) throw Error("the model has no output");
  graph.source_batch = 0;
  if (signature != nullptr && graph.inputs == declared)
    KeepSignature(source, *signature, subgraph, graph);
  if (!std::exchange(graph.symbols, {}).empty()) passes::RemoveDeadNodes(graph);
  MakeNamesUnique(graph);
  const bool first = &subgraph == source.model.subgraphs()->Get(0);
  ReadMetadata(source,
               {first && part.same_inputs && graph.inputs == declared, first && part.same_outputs},
               graph);
  DropStaleMetadata(graph, part);
  Validate(graph);
  return std::move(graph);
}

}  // namespace

void Importer::Translate(const SubGraph& subgraph, std::span<const size_t> operators,
                         TensorReader& tensors) {
  for (const size_t i : operators) {
    source.budget.CountNode();
    const Operator& stored = *subgraph.operators()->Get(i);
    const KnownCode code = ReadCode(source.model, stored);
    WithContext(fmt::format("operator {} ({})", i, code.name), [&] {
      OperatorReader reader(stored, code.translator.code, tensors, *this);
      code.translator.translate(reader);
      Charge();
      for (const TensorId id : reader.outputs()) {
        source.budget.Charge(graph[id].data);
        if (graph[id].is_constant() && graph[id].shape.elements() != 0) {
          ThrowIfFailed(CheckTensor(graph.View(id)));
        }
      }
    });
  }
}

std::vector<TensorId> Importer::Inline(int32_t index, const std::vector<TensorId>& inputs) {
  const Model& model = source.model;
  if (index < 0 || index >= std::ssize(*model.subgraphs())) {
    throw Error("it refers to subgraph {}, but there are {}", index, model.subgraphs()->size());
  }
  if (depth == kMaxNesting) throw Error("subgraphs nest deeper than {}", kMaxNesting);
  const SubGraph& subgraph = *model.subgraphs()->Get(index);
  const Ints own_inputs = ToVector(subgraph.inputs());
  if (own_inputs.size() != inputs.size() || std::ranges::count(inputs, kNoTensor) > 0) {
    throw Error("subgraph {} takes {} inputs, and is given {}", index, own_inputs.size(),
                inputs.size());
  }
  const Part whole = ChoosePart(model, subgraph);
  CheckCodes(model, subgraph, whole);
  TensorReader tensors(source, subgraph, graph, charged);
  for (size_t i = 0; i < inputs.size(); ++i) tensors.Bind(own_inputs[i], inputs[i]);
  ++depth;
  Translate(subgraph, whole.steps, tensors);
  --depth;
  std::vector<TensorId> outputs;
  for (const int32_t i : ToVector(subgraph.outputs())) outputs.push_back(tensors.Get(i));
  return outputs;
}

}  // namespace tflite

bool IsTfliteFile(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && tflite::ModelBufferHasIdentifier(bytes.data());
}

bool IsExportedTflite(std::span<const std::byte> bytes) {
  return IsTfliteFile(bytes) && tflite::IsWhole(bytes) &&
         flatbuffers::GetString(tflite::GetModel(bytes.data())->description())
             .starts_with(tflite::kProducer);
}

Graph ImportTflite(AlignedBuffer file, const ImportOptions& options) {
  return tflite::Import(std::make_shared<const AlignedBuffer>(std::move(file)), options);
}

}  // namespace octavo
