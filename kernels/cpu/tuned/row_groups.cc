#include "kernels/cpu/tuned/row_groups.h"

#include "kernels/cpu/tuned/in_place_layer.h"
#include "kernels/cpu/tuned/strategy.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::tuned {
namespace {

// A convolution runs an image at a time, since its padding is each image's own zero point. A fully
// connected layer takes all rows as if theirs were 0, and the pass corrects for that.
template <typename Plan>
struct RowScaledLayerCall {
  Operand input;
  ops::RowLayout layout;
  Plan plan;
  const std::byte* packed;
  RowPass pass;
  RowSums constants;

  // The plan and the pass take turns on the scratch before this.
  size_t sums_offset() const { return std::max(plan.scratch_bytes(), pass.scratch_bytes()); }
  size_t sums_bytes() const { return size_t{4} * pass.group().rows * pass.group().length; }

  void Run(const Frame& frame) const {
    const auto* codes = frame.Read<std::byte>(input);
    const Operand& stored = pass.group().activated;
    std::byte* sums =
        stored.present() ? frame.Write<std::byte>(stored) : frame.scratch + sums_offset();
    RowSums layer = constants;
    layer.sums = reinterpret_cast<const int32_t*>(sums);
    layer.row_scales = layout.ScalesOf(codes);
    const size_t runs = layer.weight_sums == nullptr ? layout.rows : 1;
    for (size_t i = 0; i < runs; ++i) {
      plan.Run(frame, {codes + i * layout.length,
                       layer.weight_sums == nullptr ? layer.row_scales[i].zero_code() : 0, packed,
                       sums + i * (sums_bytes() / runs), frame.scratch});
    }
    pass.Run(frame, layer);
  }
};

// The weights' sums, their scales and the biases, in turn.
void PackChannels(const Layer& layer, const LayerValues& values, bool with_sums, std::byte* to) {
  const int32_t channels = layer.shape.output_channels;
  auto* sums = reinterpret_cast<int32_t*>(to);
  auto* scales = reinterpret_cast<float*>(sums + channels);
  float* biases = scales + channels;
  const int32_t depth = with_sums ? layer.shape.depth() : 0;
  for (int32_t c = 0; c < channels; ++c) {
    const auto add_up = [&](const auto* weights) {
      int32_t sum = -depth * layer.filter_scales.zero_point(c);
      for (int32_t k = 0; k < depth; ++k) sum += LoadElement(weights, size_t{1} * c * depth + k);
      return sum;
    };
    sums[c] = layer.filter.type == DataType::kInt4
                  ? add_up(reinterpret_cast<const PackedInt4*>(values.filter))
                  : add_up(reinterpret_cast<const int8_t*>(values.filter));
    scales[c] = layer.filter_scales.scale(c);
    biases[c] = values.bias == nullptr ? 0 : reinterpret_cast<const float*>(values.bias)[c];
  }
}

}  // namespace

int RowPass::TasksFor(const RowGroup& group, int threads) {
  return std::min(TaskCount(int64_t{group.rows} * group.length / 2, threads), group.rows);
}

void RowPass::Share(const Frame& frame, const RowSums& layer, Range rows) const {
  frame.ParallelFor(tasks_, [&](int task) {
    const Range own = ShareOf(rows.end - rows.first, task, tasks_);
    RunTask(frame, layer, {rows.first + own.first, rows.first + own.end}, {0, group_.length}, task);
  });
}

bool PrepareRowGroup(PrepareContext& context, const Microkernels& kernels) {
  if (context.node().input(0).type != DataType::kFloat32) return false;
  const RowGroup group = FindRowGroup(context);
  if (!group.is_worthwhile()) return false;
  const RowPass pass(kernels, group, RowPass::TasksFor(group, context.threads()));
  context.FuseFollowers(group.nodes - 1);
  context.RequestScratch(pass.scratch_bytes());
  return context.Bind(pass);
}

bool BindRowScaledLayer(PrepareContext& context, const Microkernels& kernels, Layer layer) {
  const NodeView& node = context.node();
  const TensorView input = node.input(0);
  const TensorView bias = node.input(ops::kBias);
  const LayerValues values{Operand(node.input(ops::kFilter)).constant, Operand(bias).constant};
  if (values.filter == nullptr || (bias.present() && values.bias == nullptr)) return false;
  if (BindInPlace(context, kernels)) return true;
  static constexpr char kChannels = 0;
  if (layer.filter_scales.two_level() || !context.CanPack({&kChannels})) return false;
  const bool dense = &node.op() == &ops::kFullyConnected;
  layer.shape.batch = 1;
  layer.output_type = DataType::kInt32;
  const RowGroup group = FindRowGroup(context);
  const ops::RowLayout layout(input);
  const auto bind = [&]<typename Plan>(const Plan& plan, const std::byte* packed) {
    const size_t channels = layer.shape.output_channels;
    RowSums constants{.rows_per_scale = group.rows / layout.rows, .clamp = layer.clamp};
    if (const auto* words = context.Pack<int32_t>({&kChannels}, 3 * channels, [&](int32_t* to) {
          PackChannels(layer, values, dense, reinterpret_cast<std::byte*>(to));
        })) {
      constants.weight_sums = dense ? words : nullptr;
      constants.weight_scales = reinterpret_cast<const float*>(words + channels);
      constants.biases = constants.weight_scales + channels;
    }
    const RowPass pass(kernels, group, RowPass::TasksFor(group, context.threads()));
    const RowScaledLayerCall<Plan> call{input, layout, plan, packed, pass, constants};
    context.FuseFollowers(group.nodes - 1);
    context.MarkPacked(ops::kFilter);
    context.RequestScratch(call.sums_offset() +
                           (group.activated.present() ? 0 : call.sums_bytes()));
    context.Bind(call);
  };
  const LayerRequest request{.kernels = kernels, .layer = layer, .values = {values.filter}};
  // Only GemmPlan can spread its input, and it serves any number of rows with one packing.
  if (&node.op() == &ops::kTransposeConv || (dense && input.open_axes > 1))
    return TryStrategy<GemmPlan>(context, request, bind);
  return TryStrategies(context, request, bind);
}

}  // namespace octavo::tuned
