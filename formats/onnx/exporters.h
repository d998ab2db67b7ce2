// Writes one node as ONNX operators. An exporter throws an Error that says why it cannot.

#pragma once

#include "formats/onnx/export_writer.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo::onnx_export {

struct Exporter {
  const Family* family;
  void (*write)(Writer& writer, const Node& node);
};

std::vector<Exporter> LayerExporters();
std::vector<Exporter> ElementwiseExporters();
std::vector<Exporter> MovementExporters();
std::vector<Exporter> ResizeExporters();
std::vector<Exporter> RecurrentExporters();
std::vector<Exporter> DetectionExporters();

// A list attribute that must be fixed, or `otherwise` if the node lacks it.
inline Ints ListOf(const Node& node, const AttributeSpec& spec, const Ints& otherwise = {}) {
  Ints list;
  for (const Dim& dim : node.attributes.dims(spec)) list.push_back(dim.fixed());
  return list.empty() ? otherwise : list;
}

}  // namespace octavo::onnx_export
