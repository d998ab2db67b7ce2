#include "graph/edit/input_shapes.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>
#include <set>

#include "graph/edit/builder.h"
#include "graph/edit/import_options.h"
#include "graph/ir/check.h"
#include "graph/lowering/lower.h"
#include "runtime/ops/reshape.h"
#include "support/error.h"

namespace octavo {
namespace {

std::string InputNames(const Graph& graph) {
  std::string names;
  for (const TensorId id : graph.inputs) {
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", graph[id].name);
  }
  return names;
}

TensorId FindInput(const Graph& graph, const std::string& name) {
  if (name.empty()) {
    if (graph.inputs.size() == 1) return graph.inputs[0];
    throw Error("the model has {} inputs, so an input shape needs NAME= with one of: {}",
                graph.inputs.size(), InputNames(graph));
  }
  for (const TensorId id : graph.inputs) {
    if (graph[id].name == name) return id;
  }
  throw Error("the model has no input named '{}'; it has {}", name, InputNames(graph));
}

std::vector<double> ParseValues(std::string_view text, const Tensor& input) {
  const bool whole = input.type != DataType::kFloat32 && input.quantization.empty();
  const CodeRange range = RangeOf(input.type);
  std::vector<double> values;
  for (const auto part : std::views::split(text, ',')) {
    const std::string_view word(part.begin(), part.end());
    double value = word == "true" ? 1 : 0;
    if (word != "true" && word != "false" &&
        (word.empty() || std::from_chars(word.begin(), word.end(), value).ptr != word.end() ||
         !std::isfinite(value)))
      throw Error("'{}' is not a number", word);
    if (whole && (value != std::floor(value) || value < range.min || value > range.max))
      throw Error("an input of {} cannot hold {}", Name(input.type), word);
    values.push_back(value);
  }
  return values;
}

}  // namespace

InputShape ParseInputShape(std::string_view text) {
  InputShape result;
  std::string_view rest = text;
  if (const size_t equals = text.rfind('='); equals != std::string_view::npos) {
    result.name = text.substr(0, equals);
    rest = text.substr(equals + 1);
  }
  for (bool more = true; more;) {
    const std::string_view digits = rest.substr(0, rest.find_first_of("xX,"));
    const char* end = digits.data() + digits.size();
    int32_t extent = 0;
    if (std::from_chars(digits.data(), end, extent).ptr != end || extent < 1 ||
        result.shape.rank() == kMaxRank) {
      throw Error("input shape '{}' is not up to {} positive extents, as in NAME=1x96x96x3", text,
                  kMaxRank);
    }
    result.shape.push_back(extent);
    more = digits.size() < rest.size();
    rest.remove_prefix(std::min(digits.size() + 1, rest.size()));
  }
  return result;
}

void SetInputShapes(Graph& graph, std::span<const InputShape> shapes) {
  std::set<TensorId> seen;
  for (const auto& [name, shape] : shapes) {
    const TensorId id = FindInput(graph, name);
    Tensor& input = graph[id];
    if (!seen.insert(id).second) throw Error("input '{}' is given two shapes", input.name);
    if (shape.rank() != input.shape.rank()) {
      throw Error("input '{}' has shape {}, so its new shape needs {} extents, not the {} of {}",
                  input.name, ToString(input.shape), input.shape.rank(), shape.rank(),
                  ToString(shape));
    }
    if (id == graph.inputs[0] && shape[0] != input.shape[0]) graph.source_batch = input.shape[0];
    input.SetDims(shape);
  }
}

AxisBound ParseAxisBound(std::string_view text) {
  const size_t equals = text.rfind('=');
  const char* end = text.data() + text.size();
  AxisBound result{std::string(text.substr(0, equals)), 0};
  if (equals == std::string_view::npos ||
      std::from_chars(text.data() + equals + 1, end, result.bound).ptr != end || result.bound < 1)
    throw Error("--dim '{}' is not an axis and its largest extent, as in sequence=512", text);
  return result;
}

void RemoveInput(Graph& graph, TensorId id) {
  const size_t index = std::ranges::find(graph.inputs, id) - graph.inputs.begin();
  graph.inputs.erase(graph.inputs.begin() + static_cast<ptrdiff_t>(index));
  std::erase_if(graph.batch_axes, [&](const auto& place) { return place.first == index; });
  for (auto& [own, axis] : graph.batch_axes) own -= own > index ? 1 : 0;
}

void FixInputs(Graph& graph, std::span<const std::string> settings) {
  for (const std::string& text : settings) {
    WithContext("--fix-input " + text, [&] {
      const size_t equals = text.rfind('=');
      if (equals == std::string::npos || equals == 0) throw Error("expected NAME=VALUE");
      const TensorId id = FindInput(graph, text.substr(0, equals));
      const Tensor input = graph[id];
      std::vector<double> values = ParseValues(std::string_view(text).substr(equals + 1), input);
      if (values.size() != 1 && (input.is_open() || std::ssize(values) != input.shape.elements())) {
        throw Error("it has {} values, and the input has shape {}", values.size(),
                    ToString(input.dims(), graph.axes));
      }
      RemoveInput(graph, id);
      std::vector<Node> later = std::exchange(graph.nodes, {});
      Builder builder(graph, input.name);
      if (values.size() == 1) {
        builder.BroadcastTo(builder.Scalar(id, values[0]), input.dims(), id);
      } else {
        builder.ConstantLike(id, input.shape, values, id);
      }
      std::ranges::move(later, std::back_inserter(graph.nodes));
    });
  }
}

void Rebatch(const Graph& graph, Node& node) {
  if (graph.source_batch < 1 || node.op != &ops::kReshape || node.attributes.is_open() ||
      graph.inputs.empty() || graph[graph.inputs[0]].shape.rank() == 0)
    return;
  const auto stored = GraphNode(graph, node).get(ops::kShape);
  if (stored.empty() || stored.size() > kMaxRank) return;
  const int32_t batch = graph[graph.inputs[0]].shape[0];
  const Shape& input = graph[node.inputs[0]].shape;
  if (input.rank() == 0 || input[0] % batch != 0 || stored[0] % graph.source_batch != 0 ||
      Shape(stored).elements() * batch != input.elements() * graph.source_batch) {
    return;
  }
  Ints extents(stored.begin(), stored.end());
  extents[0] = extents[0] / graph.source_batch * batch;
  node.attributes.Set(ops::kShape, extents);
}

void ResizeInputs(Graph& graph, std::span<const InputShape> shapes) {
  SetInputShapes(graph, shapes);
  for (Node& node : graph.nodes) {
    Rebatch(graph, node);
    InferShapes(graph, node);
  }
  graph.source_batch = 0;
  Lower(graph);
  Validate(graph);
}

}  // namespace octavo
