#include "kernels/cpu/tuned/row_groups.h"

#include "kernels/cpu/tuned/strategy.h"
#include "runtime/ops/transpose_conv.h"

namespace octavo::tuned {
namespace {

// Shares a group's rows among threads.
class RowPass {
 public:
  static int TasksFor(const RowGroup& group, int threads) {
    return std::min(TaskCount(int64_t{group.rows} * group.length / 2, threads), group.rows);
  }

  RowPass(const Microkernels& kernels, const RowGroup& group, int tasks)
      : kernels_(&kernels),
        group_(group),
        tasks_(tasks),
        row_floats_(AlignUp(group.length, kRowPadding)) {}

  const RowGroup& group() const { return group_; }
  size_t scratch_bytes() const { return sizeof(float) * row_floats_ * tasks_; }

  void Run(const Frame& frame, const RowSums& layer = {}) const {
    Share(frame, layer, {0, group_.rows});
  }

  void Share(const Frame& frame, const RowSums& layer, Range rows) const {
    frame.ParallelFor(tasks_, [&](int task) {
      const Range own = ShareOf(rows.end - rows.first, task, tasks_);
      RunTask(frame, layer, {rows.first + own.first, rows.first + own.end}, task);
    });
  }

  void RunTask(const Frame& frame, const RowSums& layer, Range rows, int task) const {
    kernels_->row_group({group_, frame, layer, rows.first, rows.end,
                         reinterpret_cast<float*>(frame.scratch) + task * row_floats_});
  }

 private:
  const Microkernels* kernels_;
  RowGroup group_;
  int tasks_;
  size_t row_floats_;
};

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

// A layer whose weights stay where they are. It goes through a strip of rows at a time, so that its
// scratch is small and stays in cache.
class InPlaceLayerCall {
 public:
  InPlaceLayerCall(const PrepareContext& context, const Microkernels& kernels,
                   const StoredWeights& weights, const RowGroup& group, const RowSums& constants)
      : kernels_(&kernels),
        input_(context.node().input(0)),
        layout_(context.node().input(0)),
        weights_(weights),
        constants_(constants),
        tasks_(TaskCount(int64_t{weights.channels} * weights.depth * (group.rows + 7) / 128,
                         context.threads())),
        by_rows_(tasks_ == 1 || group.rows >= kWidestTile * tasks_),
        strip_rows_(std::min(group.rows, kStripRows)),
        parts_(weights.depth, strip_rows_),
        pass_(kernels, group, by_rows_ ? tasks_ : RowPass::TasksFor(group, tasks_)) {}

  size_t scratch_bytes() const { return SumsOffset(by_rows_ ? tasks_ : 1); }

  void Run(const Frame& frame) const {
    if (by_rows_) return frame.ParallelFor(tasks_, [&](int task) { RunRows(frame, task); });
    for (int32_t first = 0; first < layout_.rows; first += strip_rows_) {
      const Range rows{first, std::min(first + strip_rows_, layout_.rows)};
      frame.ParallelFor(tasks_, [&](int task) {
        Multiply(frame, rows, ShareInSteps(weights_.channels, kPanel, task), task);
      });
      pass_.Share(frame, SumsOf(frame, rows, 0), rows);
    }
  }

 private:
  static constexpr int32_t kStripRows = 128;

  Range ShareInSteps(int32_t count, int32_t step, int task) const {
    const Range steps = ShareOf(DivideUp(count, step), task, tasks_);
    return {steps.first * step,
            static_cast<int32_t>(std::min<int64_t>(int64_t{steps.end} * step, count))};
  }

  // The scratch has the pass's, then each task's parts, and then any strips of sums.
  size_t PartsOffset(int task) const { return pass_.scratch_bytes() + task * parts_.bytes; }
  size_t SumsOffset(int strip) const {
    const size_t sums = pass_.group().activated.present() ? 0 : weights_.channels;
    return PartsOffset(tasks_) + strip * AlignUp(4 * sums * strip_rows_, kArenaAlignment);
  }

  int32_t* SumsPlace(const Frame& frame, Range rows, int task) const {
    const Operand& stored = pass_.group().activated;
    if (stored.present())
      return frame.Write<int32_t>(stored) + size_t{1} * rows.first * weights_.channels;
    return reinterpret_cast<int32_t*>(frame.scratch + SumsOffset(by_rows_ ? task : 0));
  }

  RowSums SumsOf(const Frame& frame, Range rows, int task) const {
    RowSums layer = constants_;
    layer.sums = SumsPlace(frame, rows, task);
    layer.first_row = rows.first;
    layer.row_scales = layout_.ScalesOf(frame.Read<int8_t>(input_));
    return layer;
  }

  void Multiply(const Frame& frame, Range rows, Range channels, int task) const {
    if (channels.first >= channels.end) return;
    kernels_->in_place({weights_,
                        frame.Read<int8_t>(input_) + size_t{1} * rows.first * weights_.depth,
                        rows.end - rows.first, channels, SumsPlace(frame, rows, task),
                        frame.scratch + PartsOffset(task), parts_});
  }

  // No row leaves its core, but each core reads all the weights.
  void RunRows(const Frame& frame, int task) const {
    const Range own = ShareInSteps(layout_.rows, kernels_->lanes, task);
    for (int32_t first = own.first; first < own.end; first += strip_rows_) {
      const Range rows{first, std::min(first + strip_rows_, own.end)};
      Multiply(frame, rows, {0, weights_.channels}, task);
      pass_.RunTask(frame, SumsOf(frame, rows, task), rows, task);
    }
  }

  const Microkernels* kernels_;
  Operand input_;
  ops::RowLayout layout_;
  StoredWeights weights_;
  RowSums constants_;
  int tasks_;
  bool by_rows_;  // Otherwise the tasks share each strip's channels.
  int32_t strip_rows_;
  InPlaceScratch parts_;
  RowPass pass_;
};

bool BindInPlace(PrepareContext& context, const Microkernels& kernels, const Layer& layer,
                 const LayerValues& values) {
  static constexpr char kSums = 0;
  const std::optional<StoredWeights> weights = StoredWeights::Of(context);
  if (!weights || !context.CanPack({&kSums})) return false;
  const RowSums constants{
      .clamp = layer.clamp,
      .weight_sums = context.Pack<int32_t>({&kSums}, weights->channels,
                                           [&](int32_t* to) { weights->AddUp(to); }),
      .weight_scales = layer.filter_scales.scales.data(),
      .biases = reinterpret_cast<const float*>(values.bias),
      .zero_shift = kernels.unsigned_data ? 128 : 0};
  const RowGroup group = FindRowGroup(context);
  const InPlaceLayerCall call(context, kernels, *weights, group, constants);
  context.FuseFollowers(group.nodes - 1);
  context.RequestScratch(call.scratch_bytes());
  return context.Bind(call);
}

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
  const bool two_level = layer.filter_scales.two_level();
  if ((two_level || IsDecoder(context.model())) && BindInPlace(context, kernels, layer, values))
    return true;
  static constexpr char kChannels = 0;
  if (two_level || !context.CanPack({&kChannels})) return false;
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
