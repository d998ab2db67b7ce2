#include "quantizer/lowering/lower.h"

#include "quantizer/error.h"
#include "quantizer/lowering/families.h"
#include "runtime/ops/binary.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

struct Lowering {
  const Family* family;
  Attributes (*lower)(const NodeView& node);
};

constexpr Lowering kLowerings[] = {
    {&ops::kBinaryFamily, lowering::LowerBinary},
    {&ops::kPoolFamily, lowering::LowerPool},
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
  if (!view.input(0).is_quantized()) return;
  for (const Lowering& lowering : kLowerings) {
    if (lowering.family != node.op->family) continue;
    const Attributes lowered = WithContext(Describe(node), [&] { return lowering.lower(view); });
    for (int i = 0; i < lowered.size(); ++i) node.attributes.Set(lowered.at(i));
  }
}

void Lower(Graph& graph) {
  for (Node& node : graph.nodes) Lower(graph, node);
}

}  // namespace octavo
