// The passes over a graph. Each leaves it lowered and valid, and leaves frozen nodes as they are.

#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "graph/ir/graph.h"

namespace octavo {

struct Pass {
  const char* name;
  void (*run)(Graph& graph);
};

using PassObserver = std::function<void(std::string_view pass, const Graph& graph)>;

// Validates the graph after each pass, and then shows it to `observer` if there is one.
void RunPasses(Graph& graph, std::span<const Pass> passes, const PassObserver& observer = {});

// Tidies a model as it was imported. Integer results keep their bits.
void Simplify(Graph& graph, const PassObserver& observer = {});

namespace passes {

// Tidying (tidy.cc).
void FoldConstants(Graph& graph);
void RemoveIdentities(Graph& graph);  // Also joins reshapes in a row.
// For a stored model, one of whose inputs has become a constant. Weights stay as they are.
void TakeKnownBranches(Graph& graph);
void MergeDuplicates(Graph& graph);
void RemoveDeadNodes(Graph& graph);

// Folding nodes into their neighbours (fold.cc).
void UseQuantizedWeights(Graph& graph);     // A float layer reads them without `dequantize`.
void MatMulToFullyConnected(Graph& graph);  // Where the right side is a constant matrix.
void FoldScalesAndShifts(Graph& graph);     // Bias adds and batch norms, into the layer before.
void FoldActivations(Graph& graph);
void FoldPads(Graph& graph);

// Computes only the pixels that strided 1x1 convolutions go on to read (strides.cc).
void HoistStrides(Graph& graph);

// Operators that were spelled out (patterns.cc).
void RecognizeActivations(Graph& graph);  // GELU, SiLU and hard swish.
void RecognizeLayerNorms(Graph& graph);
void RecognizeRmsNorms(Graph& graph);

// Attention (attention.cc, expand_attention.cc, join_projections.cc, key_biases.cc).
struct AttentionOptions {
  // It is given the nodes from one product to the other, with the second product last.
  std::function<bool(std::span<Node* const> nodes)> may_fuse = {};
  // Lets a mask become flags where that is exact only for inputs of 0 and 1, with a key to see in
  // each row. Otherwise such a mask stays float.
  bool assumes_flags = false;
};
void RecognizeAttention(Graph& graph, const AttentionOptions& options = {});
void ExpandAttention(Graph& graph);  // Only float nodes. Their operands and results stay.
void JoinProjections(Graph& graph);  // Where their input has a scale for each row.
// Which inputs are its queries, keys and values, if the operator is a form of attention.
std::optional<std::array<int, 3>> ProjectionInputs(const Operator& op);
// For a model that runs in float. The quantizer keeps them, as stored statistics include them.
void DropLargeKeyBiases(Graph& graph);
inline constexpr std::string_view kUnbiasedSuffix = "/unbiased";  // Ends the names of such keys.

// Layout (layout.cc), for graphs without frozen nodes.
void SinkTransposes(Graph& graph);    // Toward the outputs, cancelling those that meet.
void AbsorbTransposes(Graph& graph);  // Into the weights of a layer that reads a flattened image.
void SinkReshapes(Graph& graph);      // Past what could otherwise fold into the layer before.

// Models that come as float nodes between conversions (quantized_nodes.cc).
void PreferSignedCodes(Graph& graph);  // uint8 becomes int8, except in inputs and outputs.
void RearrangeCodes(Graph& graph);     // Reshapes and transposes get out from between.
void FuseQuantizedNodes(Graph& graph);

// Trained ranges (trained_ranges.cc).
// Fake-quant nodes and quantize-dequantize pairs vanish into the ranges of their tensors.
void AbsorbTrainedRanges(Graph& graph);
// Moves such a range up to the node that produces the values.
void HoistTrainedRanges(Graph& graph);

// Conversions around quantized nodes (boundaries.cc).
void CancelRoundTrips(Graph& graph);  // A dequantize that feeds a quantize.
void MergeRequantizations(Graph& graph);

}  // namespace passes
}  // namespace octavo
