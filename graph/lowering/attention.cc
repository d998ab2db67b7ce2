#include "graph/lowering/families.h"
#include "runtime/ops/attention_arithmetic.h"

namespace octavo::lowering {

Attributes LowerAttention(const NodeView& node) {
  const ops::Attention shape = ops::ReadAttention(node);
  const auto scale_of = [&](int input) { return double{ScaleOf(node.input(input))}; };
  std::array<double, ops::kAttentionMultipliers> factors = {};
  factors[ops::kScoreMultiplier] = scale_of(shape.queries.input) * scale_of(shape.keys.input) *
                                   node.get(ops::kScoreScale) * ops::attention::kScoreUnit;
  factors[ops::kOutputMultiplier] = scale_of(shape.values.input) / ScaleOf(node.output(0));
  if (node.input(ops::kScoreBias).present())
    factors[ops::kBiasMultiplier] = scale_of(ops::kScoreBias) * ops::attention::kScoreUnit;
  return {{ops::kMultipliers, ToMultipliers(factors)}};
}

}  // namespace octavo::lowering
