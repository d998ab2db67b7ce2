#include "runtime/ops/embedding.h"

#include "runtime/ops/common.h"
#include "runtime/ops/indexing.h"

namespace octavo::ops {
namespace {

Status Infer(const NodeView& node, int /*output*/, Shape& shape) {
  OCTAVO_TRY(CheckRank("table", node.input(0), 2));
  shape = node.input(kIndices).shape;
  if (shape.rank() == kMaxRank)
    return Unsupported("the output's rank exceeds the limit of {}", kMaxRank);
  shape.push_back(node.input(0).shape[1]);
  return {};
}

Status Check(const NodeView& node) {
  const TensorView table = node.input(0);
  if (table.type != DataType::kInt4) OCTAVO_TRY(CheckType("table", table, DataType::kInt8));
  if (!table.is_quantized() || (table.quantization.per_channel() && table.quantization.axis != 0))
    return InvalidModel("table has neither one scale nor one for each row");
  OCTAVO_TRY(CheckIndices("second input", node.input(kIndices)));
  return CheckType("output", node.output(0), DataType::kFloat32);
}

}  // namespace

constexpr Family kEmbeddingFamily{
    .min_inputs = 2, .max_inputs = 2, .two_level_input = 0, .infer = Infer, .check = Check};

}  // namespace octavo::ops
