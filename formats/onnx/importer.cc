#include "formats/onnx/importer.h"

#include <algorithm>
#include <ranges>

#include "formats/onnx/translators.h"
#include "graph/edit/input_shapes.h"
#include "graph/ir/check.h"

namespace octavo::onnx {
namespace {

const Translator* FindTranslator(const std::string& op) {
  static const Translators kTables[] = {
      LayerTranslators(),     ElementwiseTranslators(),     NormalizationTranslators(),
      ReductionTranslators(), MovementTranslators(),        ShapeTranslators(),
      ResizeTranslators(),    QuantizedTranslators(),       RecurrentTranslators(),
      ControlTranslators(),   AttentionTranslators(),       EinsumTranslators(),
      SignalTranslators(),    MachineLearningTranslators(), PoolTranslators(),
      SamplingTranslators(),  IndexingTranslators(),        FunctionTranslators(),
      LoopTranslators(),      IntegerLayerTranslators()};
  for (const Translators& table : kTables) {
    const auto found = std::ranges::find(table, op, &Translator::op);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

void CountUnsupported(const StoredGraph& graph, std::map<std::string, int>& unsupported) {
  for (const StoredNode& node : graph.nodes) {
    if (FindTranslator(node.op) == nullptr) ++unsupported[node.op];
    const auto body = node.attributes.find("body");
    if (body == node.attributes.end()) continue;
    if (const auto* inner = std::get_if<std::shared_ptr<StoredGraph>>(&body->second))
      CountUnsupported(**inner, unsupported);
  }
}

bool HasSubgraph(const StoredNode& node) {
  return std::ranges::any_of(node.attributes, [](const auto& entry) {
    return std::holds_alternative<std::shared_ptr<StoredGraph>>(entry.second);
  });
}

}  // namespace

void CheckOperators(const StoredGraph& graph) {
  std::map<std::string, int> unsupported;
  CountUnsupported(graph, unsupported);
  ThrowIfAnyUnsupported(unsupported);
}

void Importer::Run(StoredGraph& stored, std::span<const std::string> fixed_inputs) {
  CountReads(stored);
  scopes_.emplace_back();
  for (const TensorId id : graph_.inputs) Bind(graph_[id].name, id);
  FixInputs(graph_, fixed_inputs);
  if (stored.outputs.empty()) throw Error("the model has no output");
  const std::vector<TensorId> outputs = Inline(stored);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = stored.outputs[i];
    const Tensor& tensor = graph_[outputs[i]];
    WithContext(fmt::format("output '{}'", port.name), [&] {
      const bool is_map = std::ranges::any_of(stored.nodes, [&](const StoredNode& node) {
        return node.op == "ai.onnx.ml.ZipMap" && node.outputs == std::vector{port.name};
      });
      if (port.type && !is_map && port.type->Computed() != tensor.type) {
        throw Error("it is declared as {}, but comes out as {}", port.type->name,
                    Name(tensor.type));
      }
      if (tensor.shape.elements() == 0) throw Error("an empty tensor is not supported");
    });
    graph_.outputs.push_back(outputs[i]);
  }
}

std::vector<TensorId> Importer::Repeat(StoredGraph& body, std::span<const TensorId> arguments) {
  if (body.inputs.size() != arguments.size())
    throw Error("its body has {} inputs, expected {}", body.inputs.size(), arguments.size());
  budget_.CountNode();
  ++open_loops_;
  std::vector<TensorId> outputs = Inline(body, arguments);
  --open_loops_;
  Charge();
  return outputs;
}

std::vector<TensorId> Importer::Inline(StoredGraph& stored, std::span<const TensorId> arguments) {
  if (scopes_.size() > kMaxNesting) throw Error("subgraphs nest deeper than {}", kMaxNesting);
  CheckOperators(stored);
  scopes_.emplace_back();
  for (size_t i = 0; i < arguments.size(); ++i) Bind(stored.inputs[i].name, arguments[i]);
  for (StoredTensor& initializer : stored.initializers)
    Bind(initializer.tensor.name, AddConstant(initializer));
  for (StoredNode& node : stored.nodes) {
    WithContext(fmt::format("node '{}' ({})", node.name, node.op), [&] { Translate(node); });
  }
  std::vector<TensorId> outputs;
  for (const Port& port : stored.outputs) outputs.push_back(Find(port.name));
  scopes_.pop_back();
  return outputs;
}

TensorId Importer::Find(const std::string& name) const {
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.find(name); found != scope.end()) return found->second;
  }
  throw Error("tensor '{}' is read before anything writes it", name);
}

TensorId Importer::AddConstant(StoredTensor& stored) {
  const TensorId id = graph_.AddTensor(stored.tensor);
  if (open_loops_ == 0) stored.tensor.data = nullptr;
  if (!stored.type.exact) widened_[id] = stored.type;
  return id;
}

const ElementType* Importer::WidenedFrom(TensorId id) const {
  const auto found = widened_.find(id);
  return found == widened_.end() ? nullptr : &found->second;
}

bool Importer::IsFixed(TensorId id) {
  const auto known = [&](TensorId operand) {
    return operand == kNoTensor || graph_[operand].is_constant() || fixed_.contains(operand);
  };
  for (; examined_ < graph_.nodes.size(); ++examined_) {
    const Node& node = graph_.nodes[examined_];
    if (std::ranges::all_of(node.inputs, known) && !node.attributes.is_open())
      fixed_.insert(node.outputs.begin(), node.outputs.end());
  }
  return known(id);
}

void Importer::CountReads(const StoredGraph& stored) {
  for (const Port& port : stored.outputs) ++reads_left_[port.name];
  for (const StoredNode& node : stored.nodes) {
    for (const std::string& name : node.inputs) ++reads_left_[name];
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* branch = std::get_if<std::shared_ptr<StoredGraph>>(&attribute))
        CountReads(**branch);
    }
  }
}

// Each name gets a tensor of its own, so an operator that changes nothing leaves a copy.
void Importer::Bind(const std::string& name, TensorId id) {
  if (bound_.contains(id)) {
    Builder builder(graph_, name);
    id = builder.Copy(id, builder.TemporaryLike(id));
  }
  bound_.insert(id);
  graph_[id].name = name;
  if (!scopes_.back().emplace(name, id).second) throw Error("tensor '{}' is written twice", name);
}

void Importer::Translate(StoredNode& node) {
  budget_.CountNode();
  const Translator& translator = *FindTranslator(node.op);
  const size_t first = graph_.nodes.size();
  NodeReader reader(*this, node, translator.takes_codes);
  translator.translate(reader);
  reader.CheckAllRead();
  // The nodes of a subgraph have been named already.
  const size_t own = HasSubgraph(node) ? graph_.nodes.size() : first;
  for (size_t i = first; i < own; ++i)
    read_by_nodes_.insert(graph_.nodes[i].inputs.begin(), graph_.nodes[i].inputs.end());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    if (reader.output(i) != kNoTensor) {
      Bind(name, reader.output(i));
    } else if (reads_left_[name] > 0) {
      throw Error("its output {} ('{}') is not supported", i, name);
    }
  }
  AdoptNodes(own, node.name);
  Charge();
  if (open_loops_ == 0) ReleaseSpentConstants(node);
}

// Recipes address nodes by name, so ONNX's goes to the one that does the work: the last that does
// more than change the layout, or else the last.
void Importer::AdoptNodes(size_t first, const std::string& name) {
  Node* main = nullptr;
  const auto only_moves = [](const Node& node) {
    return node.op->traits.rearranges || node.op == &ops::kConcat || node.op == &ops::kQuantize;
  };
  for (Node& node : std::span(graph_.nodes).subspan(first)) {
    ThrowIfFailed(CheckNode(GraphNode(graph_, node)));
    if (main == nullptr || !only_moves(node) || only_moves(*main)) main = &node;
    read_by_nodes_.insert(node.inputs.begin(), node.inputs.end());
  }
  if (main != nullptr) main->name = name;
}

// Most weights have just been copied into another layout, and keeping both would double the memory.
void Importer::ReleaseSpentConstants(const StoredNode& node) {
  for (const std::string& name : node.inputs) {
    if (name.empty() || --reads_left_[name] > 0) continue;
    const TensorId id = Find(name);
    if (!read_by_nodes_.contains(id)) graph_[id].data = nullptr;
  }
}

}  // namespace octavo::onnx
