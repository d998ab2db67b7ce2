#include "quantizer/graph/input_shapes.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "quantizer/error.h"
#include "quantizer/graph/check.h"
#include "quantizer/lowering/lower.h"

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
    input.shape = shape;
  }
}

void ResizeInputs(Graph& graph, std::span<const InputShape> shapes) {
  SetInputShapes(graph, shapes);
  for (const Node& node : graph.nodes) InferShapes(graph, node);
  Lower(graph);
  Validate(graph);
}

}  // namespace octavo
