#include "kernels/cpu/small/layer.h"

namespace octavo::small {
namespace {

template <typename Code, bool kMixed>
void RunDense(const Layer& layer, const CallMemory& memory) {
  const Code* data = memory.Read<Code>(layer.input);
  for (int32_t first = 0; first < layer.channels; first += kChunk) {
    const int32_t count = std::min(kChunk, layer.channels - first);
    Sum<Code> sums[kChunk];
    layer.product.SumVector<Code, kMixed>(memory, memory.scratch, data, first, count, sums);
    layer.Store<kMixed>(memory, sums, first, count, 0);
  }
  layer.Finish<kMixed>(memory, layer.channels);
}

}  // namespace

bool DenseCall::Describe(const NodeView& node, DenseCall& call) {
  return &node.op() == &ops::kFullyConnected && Layer::Describe(node, call.layer) &&
         node.output(0).elements() == call.layer.channels;
}

void DenseCall::RunInt8(const CallMemory& memory) const { RunDense<int8_t, false>(layer, memory); }

void DenseCall::Run(const CallMemory& memory) const {
  if (Is<DataType::kInt16>(layer.input_type)) return RunDense<int16_t, true>(layer, memory);
  RunDense<int8_t, true>(layer, memory);
}

}  // namespace octavo::small
