#include "formats/onnx/inputs.h"

#include <algorithm>
#include <set>

#include "graph/edit/builder.h"
#include "support/error.h"

namespace octavo::onnx {
namespace {

using Symbols = std::map<std::string, int32_t>;
constexpr int32_t kOpen = -1;

Tensor Declare(const Port& port, std::span<const InputShape> shapes) {
  if (!port.type) throw Error("it has no type");
  const DataType type = port.type->Exactly();
  Ints extents;
  if (port.dimensions) {
    for (const Dimension& dimension : *port.dimensions) {
      if (dimension.extent == 0 || dimension.extent > INT32_MAX) {
        throw Error("an extent of {} is not supported", dimension.extent);
      }
      extents.push_back(dimension.extent < 0 ? kOpen : static_cast<int32_t>(dimension.extent));
    }
  } else {
    const auto given = std::ranges::find_if(shapes, [&](const InputShape& shape) {
      return shape.name.empty() || shape.name == port.name;
    });
    if (given == shapes.end()) {
      throw Error("it has no shape; give one, as in --input-shape {}=1x3x224x224", port.name);
    }
    extents = ToInts(given->shape);
  }
  return {port.name, type, ToShape(extents)};
}

bool NamesBatch(const std::string& symbol) {
  return symbol.starts_with("batch") || symbol.starts_with("Batch");
}

// " --input-shape input=1x<sequence>", or nothing if the shape is settled.
std::string Advise(const Port& port, const Shape& shape) {
  if (std::ranges::count(shape, kOpen) == 0) return {};
  std::string text = fmt::format(" --input-shape {}=", port.name);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::string& symbol = (*port.dimensions)[axis].symbol;
    if (axis > 0) text += 'x';
    text += shape[axis] != kOpen ? std::to_string(shape[axis])
                                 : fmt::format("<{}>", symbol.empty() ? "size" : symbol);
  }
  return text;
}

}  // namespace

void AddInputs(std::span<const Port> ports, std::span<const InputShape> shapes, Graph& graph) {
  for (const Port& port : ports) {
    graph.inputs.push_back(graph.AddTensor(
        WithContext(fmt::format("input '{}'", port.name), [&] { return Declare(port, shapes); })));
  }
  SetInputShapes(graph, shapes);
  const auto for_each_axis = [&](const auto& visit) {
    for (size_t i = 0; i < ports.size(); ++i) {
      Shape& shape = graph[graph.inputs[i]].shape;
      for (int axis = 0; ports[i].dimensions && axis < shape.rank(); ++axis) {
        visit(i, axis, (*ports[i].dimensions)[axis].symbol, shape[axis]);
      }
    }
  };
  Symbols given;
  bool batch_is_named = false;
  for_each_axis([&](size_t /*input*/, int /*axis*/, const std::string& symbol, int32_t extent) {
    if (extent != kOpen && !symbol.empty()) given.try_emplace(symbol, extent);
    batch_is_named = batch_is_named || NamesBatch(symbol);
  });
  std::set<std::string> batches;
  for_each_axis([&](size_t /*input*/, int axis, const std::string& symbol, int32_t /*extent*/) {
    if (batch_is_named ? NamesBatch(symbol) : axis == 0 && !symbol.empty()) batches.insert(symbol);
  });
  for_each_axis([&](size_t input, int axis, const std::string& symbol, int32_t& extent) {
    if (extent != kOpen) return;
    if (given.contains(symbol)) {
      extent = given[symbol];
    } else if (symbol.empty() ? axis == 0 : batches.contains(symbol)) {
      extent = 1;
      graph.batch_axes.emplace_back(input, axis);
    }
  });
  std::string advice;
  for (size_t i = 0; i < ports.size(); ++i)
    advice += Advise(ports[i], graph[graph.inputs[i]].shape);
  if (!advice.empty()) {
    throw Error("the model leaves an input's size open; pass{}, with a number for each <...>",
                advice);
  }
  for (const TensorId id : graph.inputs) {
    WithContext(fmt::format("input '{}'", graph[id].name),
                [&] { ThrowIfFailed(CheckTensor(graph.View(id))); });
  }
}

}  // namespace octavo::onnx
