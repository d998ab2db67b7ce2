#include "graph/lowering/lower.h"

#include "graph/lowering/families.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

struct Lowering {
  const Family* family;
  Attributes (*lower)(const NodeView& node);
  bool float_too = false;
};

constexpr Lowering kLowerings[] = {
    {&ops::kAttentionFamily, lowering::LowerAttention},
    {&ops::kBinaryFamily, lowering::LowerBinary},
    {&ops::kCompareFamily, lowering::LowerCompare},
    {&ops::kL2NormalizeFamily, lowering::LowerL2Normalize},
    {&ops::kLayerNormFamily, lowering::LowerLayerNorm},
    {&ops::kLogSoftmaxFamily, lowering::LowerLogSoftmax},
    {&ops::kMatMulFamily, lowering::LowerWeightedSum},
    {&ops::kPoolFamily, lowering::LowerPool},
    {&ops::kRecurrentFamily, lowering::LowerRecurrent},
    {&ops::kReduceFamily, lowering::LowerReduce},
    {&ops::kResizeFamily, lowering::LowerResize, /*float_too=*/true},
    {&ops::kTransposeConvFamily, lowering::LowerWeightedSum},
    {&ops::kUnaryFamily, lowering::LowerUnary},
    {&ops::kRequantizeFamily, lowering::LowerRequantize},
    {&ops::kSoftmaxFamily, lowering::LowerSoftmax},
    {&ops::kWeightedSumFamily, lowering::LowerWeightedSum},
};

}  // namespace

void Lower(const Graph& graph, Node& node) {
  for (const AttributeSpec& spec : node.op->family->attributes) {
    if (spec.role == AttributeRole::kLowered) node.attributes.Erase(spec);
  }
  const GraphNode view(graph, node);
  for (const Lowering& lowering : kLowerings) {
    if (lowering.family != node.op->family) continue;
    if (!lowering.float_too && !view.input(0).is_quantized()) return;
    const Attributes lowered = WithContext(Describe(node), [&] { return lowering.lower(view); });
    for (int i = 0; i < lowered.size(); ++i) node.attributes.Set(lowered.at(i));
  }
}

void Lower(Graph& graph) {
  for (Node& node : graph.nodes) Lower(graph, node);
}

}  // namespace octavo
