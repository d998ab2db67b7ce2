#include "kernels/cpu/tuned/in_place_layer.h"

#include "kernels/cpu/tuned/row_groups.h"
#include "runtime/open/decoder.h"

namespace octavo::tuned {
namespace {

// The weights of the next layer, or else this one's again.
StoredWeights NextWeights(const PrepareContext& context, const StoredWeights& own) {
  for (int i = context.node_index() + 1; i < context.model().node_count(); ++i) {
    const ModelNode node = context.model().node(i);
    if (&node.op() == &ops::kFullyConnected) return StoredWeights::Of(node).value_or(own);
  }
  return own;
}

// The steps up to `activated`, which take each value by itself.
RowGroup FirstHalf(RowGroup group) {
  group.norm_gains = group.normalized = group.gains = group.shifts = {};
  group.scaled = group.codes = {};
  return group;
}

RowGroup SecondHalf(RowGroup group) {
  group.addend = group.gate = group.activated = {};
  group.activation = float32_steps::Function::kNone;
  return group;
}

// It goes through a strip of rows at a time, so that its scratch is small and stays in cache.
//
// With rows enough, each task takes some through the whole group, and none leaves its core. With
// fewer, each takes some channels through the group's first half, and reads only their weights.
class InPlaceCall {
 public:
  InPlaceCall(const PrepareContext& context, const Microkernels& kernels,
              const StoredWeights& weights, const RowGroup& group, const RowSums& constants)
      : kernels_(&kernels),
        input_(context.node().input(0)),
        layout_(context.node().input(0)),
        weights_(weights),
        next_(NextWeights(context, weights)),
        constants_(constants),
        tasks_(TaskCount(Cycles(weights, group.rows), context.threads())),
        by_rows_(tasks_ == 1 || group.rows >= kLeastOwnRows * tasks_),
        has_second_half_(!by_rows_ && (group.normalized.present() || group.scaled.present() ||
                                       group.codes.present())),
        strip_rows_(std::min(group.rows, kStripRows)),
        parts_(weights.depth, strip_rows_),
        pass_(kernels, by_rows_ ? group : FirstHalf(group), tasks_),
        second_half_(kernels, SecondHalf(group), RowPass::TasksFor(group, tasks_)) {}

  size_t scratch_bytes() const { return SumsOffset(by_rows_ ? tasks_ : 1); }

  void Run(const Frame& frame) const {
    if (by_rows_) {
      return frame.ParallelFor(tasks_, [this, frame](int task) {
        ForEachStrip(ShareInSteps(layout_.rows, kernels_->lanes, task),
                     [&](Range rows) { RunTask(frame, rows, task); });
      });
    }
    ForEachStrip({0, layout_.rows}, [&](Range rows) {
      frame.ParallelFor(tasks_, [this, frame, rows](int task) { RunTask(frame, rows, task); });
      if (!has_second_half_) return;
      auto* between = reinterpret_cast<float*>(SumsPlace(frame, rows, 0));
      second_half_.Share(frame, {.first_row = rows.first, .between = between}, rows);
    });
  }

 private:
  // With 64, which expands the weights twice as often, a Zen 5 is 3 to 8% slower.
  static constexpr int32_t kStripRows = 128;
  // A task with fewer would spend more on reading all the weights than it saves in moving rows.
  static constexpr int32_t kLeastOwnRows = 32;

  // Fetching a weight takes about as long as its products with eight rows.
  static int64_t Cycles(const StoredWeights& weights, int32_t rows) {
    return int64_t{weights.channels} * weights.depth * (int64_t{rows} + 8) / 128;
  }

  Range ShareInSteps(int32_t count, int32_t step, int task) const {
    const Range steps = ShareOf(DivideUp(count, step), task, tasks_);
    const auto at = [&](int64_t index) {
      return static_cast<int32_t>(std::min<int64_t>(index * step, count));
    };
    return {at(steps.first), at(steps.end)};
  }

  Range ChannelsOf(const StoredWeights& weights, int task) const {
    return by_rows_ ? Range{0, weights.channels} : ShareInSteps(weights.channels, kPanel, task);
  }

  template <typename Visit>
  void ForEachStrip(Range rows, const Visit& visit) const {
    for (int32_t first = rows.first; first < rows.end; first += strip_rows_)
      visit(Range{first, std::min(first + strip_rows_, rows.end)});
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

  void RunTask(const Frame& frame, Range rows, int task) const {
    const Range channels = ChannelsOf(weights_, task);
    if (channels.first == channels.end) return;
    const auto* codes = frame.Read<int8_t>(input_);
    const int32_t next = ChannelsOf(next_, task).first;
    int32_t* sums = SumsPlace(frame, rows, task);
    kernels_->in_place({weights_, codes + size_t{1} * rows.first * weights_.depth,
                        rows.end - rows.first, channels, sums, frame.scratch + PartsOffset(task),
                        parts_, next_.Codes(next), next_.Factors(next)});
    RowSums layer = constants_;
    layer.sums = sums;
    layer.row_scales = layout_.ScalesOf(codes);
    layer.first_row = rows.first;
    if (has_second_half_) layer.between = reinterpret_cast<float*>(sums);
    pass_.RunTask(frame, layer, rows, channels, task);
  }

  const Microkernels* kernels_;
  Operand input_;
  ops::RowLayout layout_;
  StoredWeights weights_;
  StoredWeights next_;
  RowSums constants_;
  int tasks_;
  bool by_rows_;
  bool has_second_half_;
  int32_t strip_rows_;
  InPlaceScratch parts_;
  RowPass pass_;
  RowPass second_half_;
};

}  // namespace

bool BindInPlace(PrepareContext& context, const Microkernels& kernels) {
  const NodeView& node = context.node();
  const std::optional<StoredWeights> weights = StoredWeights::Of(node);
  if (!weights || (weights->factors == nullptr && ContextOf(context.model()) == 0)) return false;
  static constexpr char kKind = 0;
  const PackKey sums{&kKind, 1};
  if (!weights->AnySumsFit() && !context.Remember({&kKind}, [&] { return weights->SumsFit(); }))
    return false;
  if (!context.CanPack(sums)) return false;
  const RowSums constants{
      .clamp = ops::ReadClamp(node),
      .weight_sums =
          context.Pack<int32_t>(sums, weights->channels, [&](int32_t* to) { weights->AddUp(to); }),
      .weight_scales = node.input(ops::kFilter).quantization.scales.data(),
      .biases = reinterpret_cast<const float*>(Operand(node.input(ops::kBias)).constant),
      .zero_shift = kernels.unsigned_data ? 128 : 0};
  const RowGroup group = FindRowGroup(context);
  const InPlaceCall call(context, kernels, *weights, group, constants);
  context.FuseFollowers(group.nodes - 1);
  context.RequestScratch(call.scratch_bytes());
  return context.Bind(call);
}

}  // namespace octavo::tuned
