#include "quantizer/calibration/fingerprint.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/lowering/lower.h"
#include "graph/passes/passes.h"
#include "runtime/ops/all.h"
#include "runtime/ops/round_once.h"
#include "support/error.h"
#include "support/file.h"
#include "support/hash.h"

namespace octavo {
namespace {

// Version 1 gave ONNX's resizes, conversions and integer nodes TensorFlow Lite's rounding.
void UndoOnnxRounding(Graph& graph) {
  bool had_ties = false;
  for (Node& node : graph.nodes) {
    const Attributes before = node.attributes;
    had_ties = had_ties || GraphNode(graph, node).has(ops::kTies);
    node.attributes.Erase(ops::kTies);
    node.attributes.Erase(ops::kRoundOnce);
    node.attributes.Erase(ops::kExactPositions);
    if (node.attributes != before) Lower(graph, node);
  }
  if (had_ties) passes::CancelRoundTrips(graph);
}

}  // namespace

uint64_t Fingerprint(std::span<const std::byte> model,
                     std::span<const std::filesystem::path> external_data, const Graph& graph) {
  uint64_t hash = 0;
  const auto add = [&](std::span<const std::byte> bytes) { hash = Hash(bytes, hash); };
  add(model);
  for (const std::filesystem::path& file : external_data) add(ReadFile(file).span());
  if (const auto signature = graph.metadata.find(kSignatureKey); signature != graph.metadata.end())
    add(std::as_bytes(std::span(std::string_view(signature->second.c_str()))));
  for (const TensorId id : graph.inputs) {
    Ints extents = graph[id].dims().values();
    for (int axis = 0; axis < graph[id].open_shape.rank(); ++axis) {
      const int open = graph[id].open_shape[axis].AsAxis();
      if (open >= 0 && graph.axes[open].kind != AxisKind::kBatch) extents[axis] = 0;
    }
    add(std::as_bytes(std::span(extents)));
  }
  return hash;
}

// Of each node's operator and operands, with their shapes and all their constant bytes.
uint64_t Version1Fingerprint(Graph graph) {
  UndoOnnxRounding(graph);
  uint64_t hash = 0xCBF29CE484222325;
  const auto add = [&](std::span<const std::byte> bytes) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
      hash = std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29);
    }
  };
  for (const Node& node : graph.nodes) {
    add(std::as_bytes(std::span(std::string_view(node.op->name))));
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *ids) {
        const TensorView tensor = graph.View(id);
        Ints signature(tensor.shape.begin(), tensor.shape.end());
        signature.insert(signature.end(), {tensor.shape.rank(), static_cast<int32_t>(tensor.type)});
        add(std::as_bytes(std::span(signature)));
        add(tensor.data);
      }
    }
    const GraphNode view(graph, node);
    for (int i = 0; i < view.attribute_count(); ++i) {
      add(std::as_bytes(view.attribute_at(i).ints));
      add(std::as_bytes(view.attribute_at(i).floats));
    }
  }
  return hash;
}

void AdoptStatistics(Statistics& statistics, uint64_t fingerprint, const Graph& graph) {
  if (statistics.model != (statistics.version == 1 ? Version1Fingerprint(graph) : fingerprint))
    throw Error("the statistics were gathered on another model, or at another input shape");
  statistics.model = fingerprint;
  statistics.version = Statistics::kVersion;
}

}  // namespace octavo
