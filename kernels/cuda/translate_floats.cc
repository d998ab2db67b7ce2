// Nodes on floats, plain integers and bools. A float node is taken only if the GPU gives the
// reference's bits, which rules out the maths library.

#include "kernels/cuda/translate_floats.h"

#include <string_view>

#include "kernels/cuda/translate.h"
#include "runtime/ops/all.h"

namespace octavo::cuda {
namespace {

bool IsNumber(const TensorView& tensor) {
  return !tensor.is_quantized() &&
         (tensor.type == DataType::kFloat32 || tensor.type == DataType::kInt32 ||
          tensor.type == DataType::kInt64);
}
bool OnNumbers(const NodeView& node) { return IsNumber(node.input(0)); }
bool OnStrictFloats(const NodeView& node) {
  return node.input(0).type == DataType::kFloat32 && node.get(kStrict);
}
bool ToComputable(const NodeView& node) {
  return ops::CheckComputable("output", node.output(0)).ok();
}
bool ToRowScales(const NodeView& node) { return node.output(0).quantization.per_row(); }

BroadcastOperand Broadcast(const NodeView& node, int input, Assembler& to) {
  return {to[node.input(input)],
          Offsets(ops::BroadcastWalk(node.input(input).shape, node.output(0).shape))};
}

ChannelScales UploadScales(const QuantizationView& codes, Assembler& to) {
  return {to.Upload(codes.scales), to.Upload(codes.zero_points), codes.per_channel() ? 1 : 0,
          codes.zero_points.size() > 1 ? 1 : 0};
}

bool SupportsBinary(const NodeView& node) {
  return OnNumbers(node) && (node.input(0).type != DataType::kFloat32 || &node.op() != &ops::kPow);
}

void TranslateBinary(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  const ops::RealRange clamp = ops::ReadClamp(node);
  const auto bound = [&](float real) -> int64_t {
    return output.type == DataType::kInt32 ? SaturatingCast<int32_t>(real)
                                           : SaturatingCast<int64_t>(real);
  };
  to.Add(PlainBinary{output.elements(), Broadcast(node, ops::kLeft, to),
                     Broadcast(node, ops::kRight, to), to[output], ops::BinaryKindOf(node), clamp,
                     bound(clamp.min), bound(clamp.max)});
}

void TranslateCompare(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  Comparison kernel{output.elements(),
                    Broadcast(node, ops::kLeft, to),
                    Broadcast(node, ops::kRight, to),
                    static_cast<uint8_t*>(to[output].data),
                    static_cast<const ops::CompareOperator&>(node.op()).outcomes,
                    node.input(0).is_quantized()};
  for (int i = 0; kernel.quantized && i < 2; ++i)
    kernel.scalings[i] = ops::ReadOperandScaling(node, i);
  to.Add(kernel);
}

void TranslateSelect(const NodeView& node, Assembler& to) {
  to.Add(Selection{node.output(0).elements(),
                   {Broadcast(node, 0, to), Broadcast(node, ops::kIfTrue, to),
                    Broadcast(node, ops::kIfFalse, to)},
                   to[node.output(0)]});
}

void TranslateCast(const NodeView& node, Assembler& to) {
  to.Add(Cast{node.output(0).elements(), to[node.input(0)], to[node.output(0)]});
}

struct UnaryEntry {
  const Operator* op;
  FloatUnary::Function function;
  std::string_view formula;
};

const UnaryEntry& EntryOf(const NodeView& node) {
  static constexpr UnaryEntry kEntries[] = {
#define OCTAVO_UNARY(name, constant, value, ...) \
  {&ops::constant, FloatUnary::Function::constant, #value},
#include "runtime/ops/unary.inc"
#undef OCTAVO_UNARY
  };
  return *std::ranges::find(kEntries, &node.op(), &UnaryEntry::op);
}

// A formula that does not name `Math` is the same whether or not the node is strict.
bool SupportsUnary(const NodeView& node) {
  return node.input(0).type == DataType::kFloat32 &&
         (node.get(kStrict) || ops::Float32StepsOf(node) != float32_steps::Function::kNone ||
          EntryOf(node).formula.find("Math") == std::string_view::npos);
}

void TranslateUnary(const NodeView& node, Assembler& to) {
  to.Add(FloatUnary{node.output(0).elements(), As<float>(to[node.input(0)]),
                    As<float>(to[node.output(0)]), ops::Float32StepsOf(node),
                    EntryOf(node).function, node.get(ops::kAlpha), ops::ReadClamp(node)});
}

bool SupportsEmbedding(const NodeView& node) {
  return node.input(0).type == DataType::kInt8 && !node.input(0).quantization.two_level();
}

void TranslateEmbedding(const NodeView& node, Assembler& to) {
  const TensorView table = node.input(0);
  to.Add(Embedding{node.output(0).elements(), static_cast<const int8_t*>(to[table].data),
                   UploadScales(table.quantization, to), table.shape[0], table.shape[1],
                   to[node.input(ops::kIndices)], As<float>(to[node.output(0)]), to.fault()});
}

void TranslateExtents(const NodeView& node, Assembler& to) {
  const Elements values{const_cast<int32_t*>(to.Upload(node.get(ops::kValues))), DataType::kInt32};
  to.Add(Cast{node.output(0).elements(), values, to[node.output(0)]});
}

void TranslateArange(const NodeView& node, Assembler& to) {
  to.Add(Arange{node.output(0).elements(), to[node.input(0)].data, to[node.input(ops::kStep)].data,
                to[node.output(0)]});
}

bool SupportsReduce(const NodeView& node) {
  return OnNumbers(node) || (node.input(0).type == DataType::kBool &&
                             node.op().rule.output == OutputRange::kSameAsInputs);
}

PlainReduce::Kind KindOfReduction(const Operator& op) {
  if (&op == &ops::kSum) return PlainReduce::Kind::kSum;
  if (&op == &ops::kMean) return PlainReduce::Kind::kMean;
  if (&op == &ops::kProduct) return PlainReduce::Kind::kProduct;
  return &op == &ops::kReduceMax ? PlainReduce::Kind::kMax : PlainReduce::Kind::kMin;
}

void TranslateReduce(const NodeView& node, Assembler& to) {
  to.Add(PlainReduce{node.output(0).elements(), KindOfReduction(node.op()), to[node.input(0)],
                     to[node.output(0)].data, ops::ReadReduction(node)});
}

void TranslateCumulativeSum(const NodeView& node, Assembler& to) {
  const ops::AxisSplit axis(node.input(0).shape, node.get(ops::kAxis));
  to.Add(CumulativeSum{axis.outer * axis.inner, to[node.input(0)], to[node.output(0)].data, axis,
                       node.get(ops::kExclusive), node.get(ops::kFromEnd)});
}

bool SupportsLayer(const NodeView& node) {
  return OnStrictFloats(node) && !node.input(ops::kFilter).quantization.per_block();
}

void TranslateLayer(const NodeView& node, Assembler& to) {
  const ops::Convolution shape = ops::ReadConvolution(node);
  const TensorView filter = node.input(ops::kFilter);
  to.Add(FloatLayer{node.output(0).elements(),
                    As<float>(to[node.input(0)]),
                    to[filter],
                    UploadScales(filter.quantization, to),
                    As<float>(to[node.input(ops::kBias)]),
                    As<float>(to[node.output(0)]),
                    shape,
                    {shape.window.rows.output, shape.window.columns.output},
                    shape.output_channels,
                    shape.group_outputs(),
                    shape.group_inputs(),
                    ops::ReadClamp(node)});
}

constexpr Translator kFloatTranslators[] = {
    {&ops::kAttentionFamily, SupportsAttention, TranslateAttention},
    {&ops::kLayerNormFamily, Always, TranslateLayerNorm},
    {&ops::kL2NormalizeFamily, Always, TranslateL2Normalize},
    {&ops::kSoftmaxFamily, OnStrictFloats, TranslateFloatSoftmax},
    {&ops::kLogSoftmaxFamily, OnStrictFloats, TranslateFloatSoftmax},
    {&ops::kQuantizeFamily, ToRowScales, TranslateQuantizeRows},
    {&ops::kBinaryFamily, SupportsBinary, TranslateBinary},
    {&ops::kCompareFamily, Always, TranslateCompare},
    {&ops::kSelectFamily, ToComputable, TranslateSelect},
    {&ops::kCastFamily, ToComputable, TranslateCast},
    {&ops::kUnaryFamily, SupportsUnary, TranslateUnary},
    {&ops::kEmbeddingFamily, SupportsEmbedding, TranslateEmbedding, kIndexFault},
    {&ops::kExtentsFamily, Always, TranslateExtents},
    {&ops::kSequenceFamily, OnNumbers, TranslateArange},
    {&ops::kReduceFamily, SupportsReduce, TranslateReduce},
    {&ops::kCumulativeSumFamily, Always, TranslateCumulativeSum},
    {&ops::kWeightedSumFamily, SupportsLayer, TranslateLayer},
};

}  // namespace

std::span<const Translator> FloatTranslators() { return kFloatTranslators; }

}  // namespace octavo::cuda
