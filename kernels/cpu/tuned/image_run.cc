#include <algorithm>
#include <new>
#include <variant>

#include "kernels/cpu/tuned/depthwise_plan.h"
#include "kernels/cpu/tuned/drivers.h"
#include "kernels/cpu/tuned/winograd_plan.h"

namespace octavo::tuned {
namespace {

// A third of L2. Smaller tensors stay there anyway, and then it is better for the
// whole batch to share each block of weights.
constexpr size_t kLargeTensor = 340 << 10;

struct Stage {
  std::variant<GemmPlan, DepthwisePlan, WinogradPlan> plan;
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
  return (&node.op() == &ops::kConv || &node.op() == &ops::kDepthwiseConv) &&
         node.input(1).is_constant() && (!node.input(2).present() || node.input(2).is_constant()) &&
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

template <typename Plan>
bool MakeStage(PrepareContext& context, const Microkernels& kernels, const NodeView& node,
               const Layer& layer, Stage* stage, size_t& scratch_bytes) {
  const LayerValues values{Operand(node.input(1)).constant, Operand(node.input(2)).constant};
  const auto arithmetic = Arithmetic::Choose(layer, kernels, Plan::kForm, values, true);
  if (!arithmetic || arithmetic->scalar_epilogue) return false;
  const std::optional<Plan> plan = Plan::Make(context, kernels, layer, *arithmetic);
  if (!plan) return false;
  scratch_bytes = std::max(scratch_bytes, plan->scratch_bytes());
  if (auto* packed = context.Allocate<std::byte>(plan->packed_bytes())) {
    plan->Pack(values, packed);
    new (stage) Stage{*plan, packed, layer.input_zero_point};
  }
  return true;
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
    const auto make = [&](auto maker) {
      return maker(context, kernels, node, layer, stages == nullptr ? nullptr : stages + i,
                   call.plan_bytes);
    };
    if (!(WinogradPlan::Suits(kernels, layer) && make(MakeStage<WinogradPlan>)) &&
        !make(layer.is_depthwise() ? MakeStage<DepthwisePlan> : MakeStage<GemmPlan>))
      return false;
    if (i > 0)
      call.inner_bytes = std::max<size_t>(call.inner_bytes,
                                          AlignUp(node.input(0).bytes() / batch, kArenaAlignment));
  }
  context.FuseFollowers(count - 1);
  context.RequestScratch(call.plan_bytes + 2 * call.inner_bytes);
  return context.Bind(call);
}

}  // namespace octavo::tuned
