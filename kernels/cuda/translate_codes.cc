// Nodes on quantized tensors, other than weighted sums.

#include <algorithm>

#include "kernels/cuda/assembler.h"
#include "kernels/cuda/translate.h"
#include "runtime/ops/all.h"

namespace octavo::cuda {
namespace {

bool Always(const NodeView& /*node*/) { return true; }
bool OnCodes(const NodeView& node) {
  return IsCodeType(node.input(0).type) && node.input(0).is_quantized();
}
bool OnWholeBytes(const NodeView& node) { return node.input(0).type != DataType::kInt4; }
bool FromStoredScales(const NodeView& node) {
  return node.input(0).is_quantized() && !node.input(0).quantization.per_block();
}
bool ToStoredScales(const NodeView& node) { return node.output(0).is_quantized(); }

ops::Walk InOrder(int32_t count, int32_t start = 0) {
  ops::Walk walk(start);
  walk.AddOuter(count, 1);
  return walk;
}

template <typename T>
T* As(Elements elements) {
  return static_cast<T*>(elements.data);
}

void TranslateBinary(const NodeView& node, Assembler& to) {
  const TensorView left = node.input(0);
  const TensorView right = node.input(ops::kRight);
  const TensorView output = node.output(0);
  to.Add(Binary{
      output.elements(),
      {to[left], to[right]},
      {left.elements() != output.elements(), right.elements() != output.elements()},
      {ops::BroadcastWalk(left.shape, output.shape), ops::BroadcastWalk(right.shape, output.shape)},
      to[output],
      ops::ReadQuantizedBinary(node)});
}

void TranslateUnary(const NodeView& node, Assembler& to) {
  ops::QuantizedUnary function = ops::ReadQuantizedUnary(node);
  function.table = to.Upload(node.get(ops::kTable));
  to.Add(Unary{node.input(0).elements(), to[node.input(0)], to[node.output(0)], function});
}

void TranslateRequantize(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  to.Add(Requantize{input.elements(), to[input], to[node.output(0)], input.zero_point(),
                    ops::Multipliers(node)[0], ops::ReadOutputCodes(node)});
}

void TranslateQuantize(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  to.Add(Quantize{output.elements(), As<float>(to[node.input(0)]), to[output],
                  output.quantization.scale(), ops::ReadOutputCodes(node), node.get(ops::kTies)});
}

void TranslateDequantize(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const QuantizationView& codes = input.quantization;
  to.Add(Dequantize{input.elements(), to[input], As<float>(to[node.output(0)]),
                    to.Upload(codes.scales), to.Upload(codes.zero_points),
                    codes.zero_points.size() > 1, static_cast<int32_t>(codes.scales.size()),
                    codes.per_channel() ? ops::StrideOf(input.shape, codes.axis) : 1});
}

void TranslateFakeQuant(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const float* values = As<float>(to[input]);
  const float* range = to.Upload(node.get(ops::kRange));
  if (!node.has(ops::kRange) && !node.input(ops::kRangeMin).present()) {
    auto* measured = static_cast<float*>(to.Scratch(2 * sizeof(float)));
    to.Add(MeasureRange{values, input.elements(), node.get(ops::kNarrow), measured});
    range = measured;
  }
  const ops::AxisSplit channels = ops::ReadFakeQuantChannels(node);
  to.Add(FakeQuant{input.elements(), values, As<float>(to[node.output(0)]),
                   range != nullptr ? range : As<float>(to[node.input(ops::kRangeMin)]),
                   range != nullptr ? range + 1 : As<float>(to[node.input(ops::kRangeMax)]),
                   channels.extent, channels.inner, ops::ReadFakeQuantSteps(node), to.fault()});
}

void TranslateWalk(const NodeView& node, Assembler& to) {
  const int32_t count = node.output(0).elements();
  to.Add(Copy{count, to[node.input(0)], to[node.output(0)], ops::ReadWalk(node), InOrder(count)});
}

void TranslateReshape(const NodeView& node, Assembler& to) {
  to.Add(Transfer{to[node.output(0)].data, to[node.input(0)].data, node.input(0).bytes()});
}

void TranslateAssign(const NodeView& node, Assembler& to) {
  if (node.input(0).id == node.input(ops::kAssignValue).id) return;
  to.Add(Transfer{to[node.input(0)].data, to[node.input(ops::kAssignValue)].data,
                  node.input(0).bytes()});
}

void TranslateConcat(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  const int32_t rows = ops::AxisSplit(output.shape, node.get(ops::kAxis)).outer;
  int32_t start = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const int32_t count = node.input(i).elements();
    ops::Walk place = InOrder(count / rows, start);
    place.AddOuter(rows, output.elements() / rows);
    to.Add(Copy{count, to[node.input(i)], to[output], InOrder(count), place});
    start += count / rows;
  }
}

void TranslatePad(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const TensorView output = node.output(0);
  Pad pad{output.elements(),      to[input],   to[output],   to[node.input(ops::kPadValue)],
          input.zero_point(),     input.shape, output.shape, {},
          node.get(ops::kPadMode)};
  for (int axis = 0; axis < input.shape.rank(); ++axis)
    pad.before[axis] = node.get(ops::kAmounts)[2 * axis];
  to.Add(pad);
}

void TranslateGather(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  const ops::AxisSplit axis(input.shape, node.get(ops::kAxis));
  const auto batches = static_cast<int32_t>(input.shape.elements(0, node.get(ops::kBatchDims)));
  to.Add(Gather{node.output(0).elements(), to[input], to[node.input(ops::kIndices)],
                to[node.output(0)], axis.outer / batches, axis.extent, axis.inner,
                node.input(ops::kIndices).elements() / batches, to.fault()});
}

void TranslatePool(const NodeView& node, Assembler& to) {
  const ops::Pool shape = ops::ReadPool(node);
  to.Add(Pool{node.output(0).elements(), to[node.input(0)], to[node.output(0)], shape.window,
              shape.channels, &node.op() == &ops::kAveragePool, ops::ReadOutputCodes(node).range});
}

void TranslateResize(const NodeView& node, Assembler& to) {
  const TensorView output = node.output(0);
  to.Add(Resize{output.elements(), to[node.input(0)], to[output], node.input(0).shape, output.shape,
                to.Upload(node.get(ops::kPositions))});
}

// A warp shares a result if its lanes then read neighbours, or if there are few results.
int LanesFor(const ops::Walk& kept, const ops::Walk& reduced) {
  return reduced.size() >= kWarp && (reduced.row_step() == 1 || kept.size() < 4096) ? kWarp : 1;
}

bool SupportsReduce(const NodeView& node) { return OnCodes(node) && &node.op() != &ops::kProduct; }

void TranslateReduce(const NodeView& node, Assembler& to) {
  const auto [kept, reduced] = ops::ReadReduction(node);
  Reduce reduce{&node.op() == &ops::kReduceMax ? Reduce::Kind::kMax : Reduce::Kind::kMin,
                to[node.input(0)],
                to[node.output(0)],
                kept,
                reduced,
                LanesFor(kept, reduced)};
  if (node.op().rule.output == OutputRange::kMeasured) {
    reduce.kind = Reduce::Kind::kSum;
    reduce.zero_point = node.input(0).zero_point();
    reduce.headroom = node.get(ops::kHeadroom);
    reduce.multiplier = ops::Multipliers(node)[0];
    reduce.codes = ops::ReadOutputCodes(node);
  }
  to.Add(reduce);
}

void TranslateArgExtreme(const NodeView& node, Assembler& to) {
  const ops::AxisSplit axis(node.input(0).shape, node.get(ops::kAxis));
  ops::Walk kept = InOrder(axis.inner);
  kept.AddOuter(axis.outer, axis.extent * axis.inner);
  ops::Walk reduced;
  reduced.AddOuter(axis.extent, axis.inner);
  to.Add(Reduce{&node.op() == &ops::kArgMax ? Reduce::Kind::kArgMax : Reduce::Kind::kArgMin,
                to[node.input(0)], to[node.output(0)], kept, reduced, LanesFor(kept, reduced)});
}

void TranslateSoftmax(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  Softmax softmax{Softmax::Form::kBytes,
                  to[input],
                  to[node.output(0)],
                  input.elements() / input.shape.last(),
                  input.shape.last(),
                  nullptr,
                  {},
                  {0, RangeOf(node.output(0).type)}};
  if (&node.op() == &ops::kLogSoftmax) {
    softmax.form = Softmax::Form::kLogarithm;
    softmax.step = ops::Multipliers(node)[0];
    softmax.codes = ops::ReadOutputCodes(node);
  } else if (input.type == DataType::kInt16) {
    softmax.form = Softmax::Form::kWide;
    softmax.step = ops::Multipliers(node)[0];
    softmax.table = to.Upload(node.get(ops::kTable));
  } else {
    softmax.table = to.Upload(node.get(ops::kExponentials));
  }
  to.Add(softmax);
}

void TranslateRecurrent(const NodeView& node, Assembler& to) {
  const ops::Recurrence shape = ops::ReadRecurrence(node);
  Recurrent kernel{
      shape,
      ops::ReadQuantizedCell(node),
      node.input(0).zero_point(),
      reinterpret_cast<const Multiplier*>(to.Upload(node.get(ops::kMultipliers))),
      to[node.output(0)],
      to[node.output(ops::kLastHidden)],
      As<int16_t>(to[node.output(ops::kLastCell)]),
      static_cast<int16_t*>(to.Scratch(ops::kGateCount * node.output(ops::kLastCell).bytes()))};
  for (int i = 0; i < node.input_count(); ++i) kernel.inputs[i] = to[node.input(i)];
  to.Add(kernel);
}

constexpr Translator kTranslators[] = {
    {&ops::kRecurrentFamily, OnCodes, TranslateRecurrent},
    {&ops::kBinaryFamily, OnCodes, TranslateBinary},
    {&ops::kUnaryFamily, OnCodes, TranslateUnary},
    {&ops::kRequantizeFamily, Always, TranslateRequantize},
    {&ops::kQuantizeFamily, ToStoredScales, TranslateQuantize},
    {&ops::kDequantizeFamily, FromStoredScales, TranslateDequantize},
    {&ops::kFakeQuantFamily, Always, TranslateFakeQuant,
     "a range must be finite, with min <= 0 <= max and min < max"},
    {&ops::kTransposeFamily, OnWholeBytes, TranslateWalk},
    {&ops::kSliceFamily, OnWholeBytes, TranslateWalk},
    {&ops::kTileFamily, OnWholeBytes, TranslateWalk},
    {&ops::kReshapeFamily, Always, TranslateReshape},
    {&ops::kAssignFamily, Always, TranslateAssign},
    {&ops::kConcatFamily, OnWholeBytes, TranslateConcat},
    {&ops::kPadFamily, OnWholeBytes, TranslatePad},
    {&ops::kGatherFamily, OnWholeBytes, TranslateGather, "an index is outside its axis"},
    {&ops::kPoolFamily, OnCodes, TranslatePool},
    {&ops::kResizeFamily, OnCodes, TranslateResize},
    {&ops::kReduceFamily, SupportsReduce, TranslateReduce},
    {&ops::kArgExtremeFamily, OnCodes, TranslateArgExtreme},
    {&ops::kSoftmaxFamily, OnCodes, TranslateSoftmax},
    {&ops::kLogSoftmaxFamily, OnCodes, TranslateSoftmax},
};

}  // namespace

std::span<const Translator> CodeTranslators() { return kTranslators; }

}  // namespace octavo::cuda
