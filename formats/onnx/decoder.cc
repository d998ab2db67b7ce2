#include "formats/onnx/decoder.h"

#include <algorithm>
#include <utility>

#include "formats/onnx/import.h"
#include "graph/edit/builder.h"
#include "graph/edit/cache.h"
#include "graph/edit/dropped_inputs.h"
#include "graph/edit/open_axes.h"
#include "graph/passes/decoder.h"
#include "runtime/ops/attention.h"
#include "support/error.h"

namespace octavo::onnx {
namespace {

using Kind = DroppedInput::Kind;

constexpr int32_t kDefaultContext = 2048;

size_t RankOf(const Port& port) { return port.dimensions ? port.dimensions->size() : 0; }

bool IsInteger(const Port& port) {
  return port.type && port.type->exact &&
         (port.type->stored == DataType::kInt64 || port.type->stored == DataType::kInt32);
}

// Nothing but their names tells a mask or positions from tokens. A past is [..., length, depth].
std::optional<Kind> KindOf(const Port& port) {
  if (!port.type || !port.type->stored) return {};
  if (port.name == "attention_mask" && RankOf(port) == 2) return Kind::kMask;
  if ((port.name == "position_ids" && RankOf(port) == 2) ||
      (port.name == "cache_position" && RankOf(port) == 1))
    return Kind::kPositions;
  if (port.type->stored != DataType::kFloat32 || RankOf(port) < 4) return {};
  const auto last = port.dimensions->end();
  return last[-2].extent < 0 && last[-1].extent > 0 ? std::optional(Kind::kPast) : std::nullopt;
}

// What the inputs and outputs of a language model are for.
struct Roles {
  Port tokens;
  std::vector<DroppedInput> dropped;
  size_t pasts = 0;
  std::optional<Shape> shape;  // That the options give the tokens.
};

const InputShape* FindShape(const ImportOptions& options, const std::string& name) {
  const auto found = std::ranges::find(options.shapes, name, &InputShape::name);
  return found == options.shapes.end() ? nullptr : &*found;
}

bool IsFixed(const ImportOptions& options, const Port& port) {
  return std::ranges::any_of(options.fixed_inputs, [&](const std::string& setting) {
    return setting.starts_with(port.name + "=");
  });
}

void CheckOutputs(const StoredGraph& graph, size_t pasts) {
  if (graph.outputs.empty()) throw Error("it has no output");
  const auto others = std::span(graph.outputs).subspan(1);
  const auto is_present = [](const Port& port) { return port.name.starts_with("present"); };
  if (pasts > 0 ? others.size() != pasts : !std::ranges::all_of(others, is_present))
    throw Error("its outputs are not scores, and then a present for each past");
  // This spares most encoders a second import.
  const Port& scores = graph.outputs[0];
  if (!scores.dimensions) return;
  const auto has_as_many_rows = [&](const StoredTensor& table) {
    return table.tensor.shape.rank() == 2 &&
           table.tensor.shape[0] == scores.dimensions->back().extent &&
           std::ranges::any_of(graph.nodes, [&](const StoredNode& node) {
             return node.op != "MatMul" && node.op != "Gemm" && !node.inputs.empty() &&
                    node.inputs[0] == table.tensor.name;
           });
  };
  if (RankOf(scores) != 3 || (pasts == 0 && scores.dimensions->back().extent > 0 &&
                              std::ranges::none_of(graph.initializers, has_as_many_rows)))
    throw Error("its output '{}' is not a score for each word at each token", scores.name);
}

Roles FindRoles(const StoredGraph& graph, const ImportOptions& options) {
  Roles roles;
  size_t shapes = 0;
  const auto take_shape = [&](const std::string& name) {
    const InputShape* given = FindShape(options, name);
    if (given == nullptr || given->shape.rank() != 2) return;
    if (!roles.shape) roles.shape = given->shape;
    shapes += given->shape == *roles.shape ? 1 : 0;
  };
  take_shape("");
  for (size_t index = 0; const Port& port : graph.inputs) {
    if (IsFixed(options, port)) continue;
    take_shape(port.name);
    if (const std::optional<Kind> kind = KindOf(port)) {
      roles.dropped.push_back({port.name, *kind, index});
      roles.pasts += kind == Kind::kPast ? 1 : 0;
    } else if (RankOf(roles.tokens) == 0 && IsInteger(port) && RankOf(port) == 2 &&
               port.dimensions->back().extent < 0) {
      roles.tokens = port;
    } else {
      throw Error(
          "its input '{}' is not tokens of an open length, or their mask, positions or past",
          port.name);
    }
    ++index;
  }
  if (RankOf(roles.tokens) == 0) throw Error("it takes no tokens");
  if (shapes != options.shapes.size()) throw Error("--input-shape is not about its tokens alone");
  CheckOutputs(graph, roles.pasts);
  return roles;
}

// Computes the dropped inputs from the shape of the tokens, as for the start of a text.
class Reducer {
 public:
  Reducer(StoredGraph& graph, const Roles& roles) : graph_(graph), roles_(roles) {
    const int64_t declared = roles.tokens.dimensions->front().extent;
    batch_ = roles.shape ? (*roles.shape)[0]
                         : static_cast<int32_t>(std::clamp<int64_t>(declared, 1, INT32_MAX));
  }

  void Run() {
    std::vector<StoredNode> later = std::exchange(graph_.nodes, {});
    const std::string shape = Add("Shape", {roles_.tokens.name});
    const std::string length = Add("Gather", {shape, Number(DataType::kInt64, 1)});
    for (Port& port : std::exchange(graph_.inputs, {})) {
      const auto dropped = std::ranges::find(roles_.dropped, port.name, &DroppedInput::name);
      if (dropped != roles_.dropped.end()) {
        Define(port, dropped->kind, shape, length);
        continue;
      }
      if (RankOf(port) == 2 && port.dimensions->back().extent < 0)
        port.dimensions = {{batch_, ""}, roles_.tokens.dimensions->back()};
      graph_.inputs.push_back(std::move(port));
    }
    std::ranges::move(later, std::back_inserter(graph_.nodes));
    graph_.outputs.resize(1);
  }

 private:
  void Define(const Port& port, Kind kind, const std::string& shape, const std::string& length) {
    const DataType type = *port.type->stored;
    if (kind == Kind::kMask) {
      Add("Expand", {Number(type, 1), shape}, port.name);
    } else if (kind == Kind::kPositions) {
      const std::string counted = Add("Range", {Number(type, 0), length, Number(type, 1)},
                                      RankOf(port) == 1 ? port.name : "");
      if (RankOf(port) == 2) Add("Expand", {counted, shape}, port.name);
    } else {
      Ints extents;
      for (const auto& [extent, symbol] : *port.dimensions)
        extents.push_back(extent < 0 ? batch_ : SaturateToInt32(extent));
      extents.end()[-2] = 0;
      graph_.initializers.push_back(
          {{port.name, type, ToShape(extents), {}, TensorKind::kConstant, MakeData(Bytes())},
           *port.type});
    }
  }

  std::string NewName() { return fmt::format("octavo.decoder/{}", made_++); }

  std::string Number(DataType type, double value) {
    Graph scratch;
    Builder builder(scratch, "");
    const TensorId id = builder.Scalar(builder.Temporary(type), value);
    scratch[id].name = NewName();
    graph_.initializers.push_back({scratch[id], {Name(type), type, true}});
    return scratch[id].name;
  }

  std::string Add(const char* op, std::vector<std::string> inputs, std::string output = {}) {
    if (output.empty()) output = NewName();
    graph_.nodes.push_back({output, op, std::move(inputs), {output}, {}});
    return output;
  }

  StoredGraph& graph_;
  const Roles& roles_;
  int32_t batch_;
  int made_ = 0;
};

// The default leaves room for any length that the options name.
int32_t WantedContext(const Roles& roles, const ImportOptions& options) {
  int32_t context = std::max(kDefaultContext, roles.shape ? (*roles.shape)[1] : 0);
  for (const AxisBound& axis : options.bounds) context = std::max(context, axis.bound);
  return std::min(options.context.value_or(context), ops::kMaxAttentionKeys);
}

Graph Translate(Document document, const Roles& roles, const ImportOptions& options) {
  Reducer(document.graph, roles).Run();
  Graph graph = ImportOnnx(std::move(document),
                           {.fixed_inputs = options.fixed_inputs,
                            .opening = {.length = kShortestDecoder, .first_is_batch = false}});
  if (graph.axes.size() != 1 || graph.inputs.size() != 1 || graph.outputs.size() != 1 ||
      !graph[graph.inputs[0]].is_open())
    throw Error("its shapes depend on more than the number of tokens");
  MakeDecoder(graph, {WantedContext(roles, options), /*any_output=*/roles.pasts > 0});
  RecordDroppedInputs(graph, roles.dropped);
  return graph;
}

}  // namespace

std::optional<Graph> ImportDecoder(std::optional<Document>& document,
                                   const ImportOptions& options) {
  if (options.context == 0 || !options.opening.lengths) return {};
  Roles roles;
  Graph graph;
  try {
    roles = FindRoles(document->graph, options);
    graph = Translate(*std::exchange(document, {}), roles, options);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kSystem) throw;
    if (!options.context) return {};
    throw Error("--context {}: the model cannot have a cache: {}", *options.context, error.what());
  }
  if (options.context > ContextOf(graph)) {
    throw Error("--context {}: the model's positions and masks allow at most {} tokens",
                *options.context, ContextOf(graph));
  }
  ImportOptions shapes{.bounds = options.bounds};
  if (roles.shape) shapes.shapes = {{"", *roles.shape}};
  if (shapes.changes_model()) ApplyShapeOptions(graph, shapes);
  return graph;
}

}  // namespace octavo::onnx
