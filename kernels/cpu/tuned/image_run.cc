#include <algorithm>
#include <new>
#include <variant>

#include "kernels/cpu/tuned/drivers.h"
#include "kernels/cpu/tuned/strategy.h"

namespace octavo::tuned {
namespace {

// A third of L2. Smaller tensors stay there anyway, and then it is better for the
// whole batch to share each block of weights.
constexpr size_t kLargeTensor = 340 << 10;

struct Stage {
  AnyPlan plan;
  const std::byte* packed;
  int32_t zero_point;
};

// The scratch is the plans' own, then two images for the stages to take turns on.
struct ImageRunCall {
  Operand input;
  Operand output;
  std::span<const Stage> stages;
  size_t batch;
  size_t input_bytes;  // Of one image.
  size_t output_bytes;
  size_t inner_bytes = 0;
  size_t plan_bytes = 0;

  void Run(const Frame& frame) const {
    for (size_t image = 0; image < batch; ++image) {
      const std::byte* from = frame.Read<std::byte>(input) + image * input_bytes;
      for (size_t i = 0; i < stages.size(); ++i) {
        std::byte* to = i + 1 == stages.size()
                            ? frame.Write<std::byte>(output) + image * output_bytes
                            : frame.scratch + plan_bytes + i % 2 * inner_bytes;
        const Stage& stage = stages[i];
        std::visit(
            [&](const auto& plan) {
              plan.Run(frame, {from, stage.zero_point, stage.packed, to, frame.scratch});
            },
            stage.plan);
        from = to;
      }
    }
  }
};

bool IsFixedConvolution(const NodeView& node) {
  return node.op().traits.convolves && !ops::HasFloatSums(node) &&
         !node.input(0).quantization.per_row() && node.input(ops::kFilter).is_constant() &&
         (!node.input(ops::kBias).present() || node.input(ops::kBias).is_constant()) &&
         !node.input(ops::kDataRangeInput).present() &&
         !node.input(ops::kFilterRangeInput).present();
}

int CountStages(const PrepareContext& context) {
  int last = 0;
  for (; last < context.followers(); ++last) {
    const TensorView between = context.follower(last).output(0);
    const ModelNode next = context.follower(last + 1);
    if (!IsFixedConvolution(next) || next.input(0).id != between.id ||
        !context.DiesWithin(between, last + 1) || between.bytes() < kLargeTensor)
      break;
  }
  return last + 1;
}

}  // namespace

bool PrepareImageRun(PrepareContext& context, const Microkernels& kernels) {
  const TensorView input = context.node().input(0);
  // A run never starts at a depthwise layer, so that it takes no product from the AMX back end.
  if (&context.node().op() != &ops::kConv || !IsFixedConvolution(context.node()) ||
      input.shape[0] == 1)
    return false;
  const int count = CountStages(context);
  if (count == 1) return false;
  const TensorView output = context.follower(count - 1).output(0);
  const size_t batch = input.shape[0];
  auto* stages = context.Allocate<Stage>(count);
  ImageRunCall call{input, output, {}, batch, input.bytes() / batch, output.bytes() / batch};
  if (stages != nullptr) call.stages = {stages, stages + count};
  for (int i = 0; i < count; ++i) {
    const ModelNode node = context.follower(i);
    Layer layer = Layer::Of(node);
    layer.SetConvolution(ops::ReadConvolution(node));
    layer.shape.batch = 1;
    const LayerValues values{Operand(node.input(ops::kFilter)).constant,
                             Operand(node.input(ops::kBias)).constant};
    const auto add_stage = [&](const auto& plan, const std::byte* packed) {
      call.plan_bytes = std::max(call.plan_bytes, plan.scratch_bytes());
      if (stages != nullptr) new (stages + i) Stage{plan, packed, layer.input_zero_point};
    };
    const LayerRequest request{.kernels = kernels,
                               .layer = layer,
                               .values = values,
                               .scalar_epilogue = false,
                               .follower = i};
    if (!TryStrategies(context, request, add_stage)) return false;
    if (i > 0)
      call.inner_bytes = std::max<size_t>(call.inner_bytes,
                                          AlignUp(node.input(0).bytes() / batch, kArenaAlignment));
  }
  context.FuseFollowers(count - 1);
  context.RequestScratch(call.plan_bytes + 2 * call.inner_bytes);
  return context.Bind(call);
}

}  // namespace octavo::tuned
