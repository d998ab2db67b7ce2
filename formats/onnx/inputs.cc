#include "formats/onnx/inputs.h"

#include <algorithm>

#include "graph/edit/builder.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/check.h"
#include "support/error.h"

namespace octavo::onnx {
namespace {

Tensor Declare(const Port& port, std::span<const InputShape> shapes, DeclaredAxes& open) {
  if (!port.type) throw Error("it has no type");
  const DataType type = port.type->Computed();
  Ints extents;
  if (port.dimensions) {
    for (const auto& [extent, symbol] : *port.dimensions) {
      if (extent == 0 || extent > INT32_MAX)
        throw Error("an extent of {} is not supported", extent);
      extents.push_back(extent < 0 ? 1 : static_cast<int32_t>(extent));
      open.push_back(extent < 0 ? std::optional<std::string>(symbol.c_str()) : std::nullopt);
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

}  // namespace

void AddInputs(std::span<const Port> ports, const ImportOptions& options, Graph& graph) {
  std::vector<DeclaredAxes> open;
  for (const Port& port : ports) {
    graph.inputs.push_back(graph.AddTensor(WithContext(fmt::format("input '{}'", port.name), [&] {
      return Declare(port, options.shapes, open.emplace_back());
    })));
  }
  DeclareAxes(graph, open, options);
  for (const TensorId id : graph.inputs) ValidateTensor(graph.View(id), "input");
}

}  // namespace octavo::onnx
