#include "formats/onnx/import.h"

#include "formats/onnx/dynamic_quantization.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/inputs.h"
#include "formats/onnx/notes.h"
#include "graph/ir/check.h"
#include "graph/passes/passes.h"

namespace octavo {
namespace {

constexpr int kOldestOpset = 7;

// These belong to import and not to Simplify, which leaves alone the nodes that a recipe ignores:
// a model has one layout whatever is done with it.
constexpr Pass kPasses[] = {
    {"remove identities", passes::RemoveIdentities},
    {"remove dead nodes", passes::RemoveDeadNodes},
    {"recognize layer norms", passes::RecognizeLayerNorms},
    {"sink transposes", passes::SinkTransposes},
    {"remove dead nodes", passes::RemoveDeadNodes},
    {"sink reshapes", passes::SinkReshapes},
    {"prefer signed codes", passes::PreferSignedCodes},
    {"rearrange codes", passes::RearrangeCodes},
    {"remove dead nodes", passes::RemoveDeadNodes},
    {"absorb transposes", passes::AbsorbTransposes},
    {"remove dead nodes", passes::RemoveDeadNodes},
    {"fuse quantized nodes", passes::FuseQuantizedNodes},
    {"remove identities", passes::RemoveIdentities},
    {"remove dead nodes", passes::RemoveDeadNodes},
};

}  // namespace

Graph ImportOnnx(onnx::Document document, const ImportOptions& options) {
  onnx::RestoreDynamicLayers(document.graph);
  onnx::CheckOperators(document.graph);
  if (document.opset < kOldestOpset) {
    throw Error("opset {} is not supported; onnx.version_converter can raise it to {} or later",
                document.opset, kOldestOpset);
  }
  Graph graph;
  graph.floored = options.floored;
  onnx::AddInputs(document.graph.inputs, options, graph);
  onnx::ReadNotes(document.metadata, document.graph, graph);
  onnx::Importer(graph, document.opset, document.bytes).Run(document.graph, options.fixed_inputs);
  onnx::CloseStates(document.metadata, document.graph, graph);
  DropStaleMetadata(graph, document.part);
  graph.symbols.clear();
  graph.source_batch = 0;
  Validate(graph);
  RunPasses(graph, kPasses);
  onnx::RestoreInputScales(document.metadata, graph);
  MakeNamesUnique(graph);
  return graph;
}

}  // namespace octavo
