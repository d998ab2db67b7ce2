#include "quantizer/prepare/decoder.h"

#include <algorithm>
#include <set>

#include "graph/edit/layer.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr char kWhatToUse[] =
    "use recipe auto, int4, dynamic or weights, or read the .onnx source with --context 0";

void CheckSettings(const Node& node, const NodeSettings& settings) {
  if (settings.activations == Precision::kInt16)
    throw Error("a decoder has no int16 form, as asked of {}; {}", Describe(node), kWhatToUse);
  if (settings.activations == Precision::kInt8 && !settings.row_scales)
    throw Error("a decoder needs row_scales, which {} lacks; {}", Describe(node), kWhatToUse);
}

}  // namespace

Recipe RecipeForDecoder(Recipe recipe) {
  // Blocks of 32 take a quarter of a bit, and the rest lifts a tenth of the weights to 8 bits.
  constexpr double kExtraBits = 0.6;
  if (recipe.io != IoType::kFloat)
    throw Error(
        "a decoder gives float scores; leave --io out, or read the .onnx source with --context 0");
  if (recipe.defaults.activations == Precision::kFloat) return recipe;
  if (!IsPinned(recipe, "row_scales")) recipe.defaults.row_scales = true;
  if (recipe.defaults.weight_bits == 4 && !recipe.extra_bits)
    recipe.extra_bits = IsPinned(recipe, "weight_bits") ? 0 : kExtraBits;
  return recipe;
}

const Node* FindTiedLayer(const Graph& graph, const Node& lookup) {
  if (lookup.op != &ops::kGather) return nullptr;
  const auto layer = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return node.op == &ops::kFullyConnected && node.inputs[ops::kFilter] == lookup.inputs[0] &&
           HasFloatWeights(graph, node);
  });
  return layer == graph.nodes.end() ? nullptr : &*layer;
}

void ResolveForDecoder(const Graph& decoder, ResolvedRecipe& recipe) {
  std::set<TensorId> positions;
  for (const Node& node : decoder.nodes) {
    ResolvedNode& settings = recipe.Edit(node);
    CheckSettings(node, settings);
    const bool by_position =
        std::ranges::any_of(node.inputs, [&](TensorId id) { return positions.contains(id); });
    for (const TensorId id : node.outputs) {
      if (node.op == &ops::kAdvance || (by_position && decoder[id].type != DataType::kFloat32))
        positions.insert(id);
    }
    const bool looks_up = node.op == &ops::kGather;
    if (looks_up && by_position && settings.weight_bits == 4 && !settings.bits_by_rule)
      settings.weight_bits = 8;
    if (settings.weight_bits != 4 || settings.block_size || !settings.per_channel ||
        settings.activations == Precision::kFloat ||
        !(looks_up || node.op == &ops::kFullyConnected))
      continue;
    settings.block_size = kLeastBlock;
    settings.block_is_default = true;
  }
  for (const Node& node : decoder.nodes) {
    if (node.op != &ops::kGather || recipe[node].ignored) continue;
    ResolvedNode& settings = recipe.Edit(node);
    if (const Node* layer = FindTiedLayer(decoder, node);
        layer && settings.weight_bits != kFloatWeightBits)
      settings.weight_bits = recipe[*layer].weight_bits;
    if (settings.weight_bits == kFloatWeightBits) settings.activations = Precision::kFloat;
  }
}

}  // namespace octavo
