#include "kernels/cpu/tuned/depthwise_plan.h"

#include <algorithm>
#include <numeric>

namespace octavo::tuned {

std::optional<DepthwisePlan> DepthwisePlan::Make(PrepareContext& context,
                                                 const Microkernels& kernels, const Layer& layer,
                                                 const Arithmetic& arithmetic) {
  constexpr int64_t kStripBytes = 20 << 10;
  constexpr int64_t kLargestStrip = 1 << 28;
  const ops::Convolution& shape = layer.shape;
  const auto& [rows, columns] = shape.window;
  const int input_bytes = ElementBits(layer.input_type) / 8;
  DepthwisePlan plan(kernels, layer, arithmetic);
  Staging& staging = plan.staging_;
  staging = {.height = rows.input,
             .width = columns.input,
             .pixel_bytes = shape.input_channels * input_bytes,
             .left = columns.padding,
             .phases = columns.output > 1 ? std::min(columns.stride, columns.span()) : 1,
             .phase_step = columns.output > 1 ? columns.stride : 1,
             .widen = arithmetic.staged_bytes() > input_bytes};
  staging.phase_pixels = columns.output + (columns.span() - 1) / staging.phase_step;
  if (int64_t{staging.phases} * staging.phase_pixels >
      kLargestStrip / static_cast<int64_t>(staging.staged_pixel_bytes()))
    return {};

  const int64_t block = 4 * kernels.lanes;
  const int64_t channels = shape.output_channels;
  const int64_t length = columns.output * channels;
  const int64_t flat = std::min(std::lcm(channels, block), length);
  plan.period_ = static_cast<int32_t>(flat <= std::max(9 * block, 2 * channels) ? flat : channels);
  plan.blocks_ = static_cast<int32_t>(DivideUp(plan.period_, block));

  // A block's constants are loaded once for a strip, so a strip needs enough places to use them.
  const auto pitch = static_cast<int64_t>(staging.pitch());
  plan.tasks_ =
      TaskCount(DivideUp(length, block) * shape.batch * rows.output * (16 + 6 * plan.words()),
                context.threads());
  const int64_t wanted =
      std::max({kStripBytes / (pitch * rows.stride), DivideUp(int64_t{48} * plan.period_, length),
                int64_t{2} * rows.span() / rows.stride, int64_t{1}});
  const int64_t strips = DivideUp(DivideUp(rows.output, wanted), plan.tasks_) * plan.tasks_;
  plan.strip_rows_ = static_cast<int32_t>(DivideUp(rows.output, strips));
  plan.strips_ = static_cast<int32_t>(DivideUp(rows.output, plan.strip_rows_));
  const int64_t staged = pitch * (int64_t{plan.strip_rows_ - 1} * rows.stride + rows.span());
  if (staged > kLargestStrip || plan.packed_bytes() > kLargestStrip) return {};
  plan.task_scratch_ = AlignUp(staged + Staging::kSlack, kArenaAlignment);

  const int32_t padded_taps = plan.words() * ValuesPerWord(arithmetic.word);
  auto* offsets = context.Allocate<int32_t>(padded_taps);
  plan.tap_offsets_ = offsets;
  for (int32_t i = 0; offsets != nullptr && i < padded_taps; ++i) {
    const int32_t tap = std::min(i, shape.taps() - 1);
    const int32_t column = tap % columns.taps * columns.dilation;
    const int64_t pixel =
        column % staging.phase_step * staging.phase_pixels + column / staging.phase_step;
    offsets[i] = static_cast<int32_t>(pitch * (tap / columns.taps * rows.dilation) +
                                      pixel * staging.staged_pixel_bytes());
  }
  return plan;
}

void DepthwisePlan::Pack(const LayerValues& values, std::byte* packed) const {
  const int lanes = kernels_->lanes;
  const int per_word = ValuesPerWord(arithmetic_.word);
  const int32_t taps = layer_.shape.taps();
  const int32_t channels = layer_.shape.output_channels;
  const size_t vector_bytes = size_t{4} * lanes;
  const size_t constant_bytes = vector_bytes * ConstantCount(arithmetic_.finish);
  std::fill_n(packed, packed_bytes(), std::byte{0});
  for (int32_t block = 0; block < blocks_; ++block, packed += BlockBytes()) {
    for (int vector = 0; vector < 4; ++vector) {
      for (int lane = 0; lane < lanes; ++lane) {
        const int32_t channel =
            (4 * lanes * block + DepthwiseElement(arithmetic_.word, lanes, vector, lane)) %
            channels;
        std::byte* word = packed + 4 * constant_bytes + vector * vector_bytes + 4 * lane;
        int32_t sum = 0;
        for (int32_t tap = 0; tap < taps; tap += per_word, word += 4 * vector_bytes) {
          sum += arithmetic_.CopyWeights(
              layer_, values, channel,
              channel * layer_.filter.output_step + tap * layer_.filter.column_step,
              layer_.filter.column_step, std::min(per_word, taps - tap), word);
        }
        arithmetic_.SetConstants(layer_, values, channel, sum, lanes, lane,
                                 packed + vector * constant_bytes);
      }
    }
  }
}

void DepthwisePlan::RunStrip(const GemmPlan::Operands& operands, int32_t strip,
                             std::byte* scratch) const {
  const ops::Convolution& shape = layer_.shape;
  const ops::WindowAxis& axis = shape.window.rows;
  const size_t image = strip / strips_;
  const int32_t first_row = strip % strips_ * strip_rows_;
  const int32_t rows = std::min(strip_rows_, axis.output - first_row);
  const size_t image_bytes = size_t{1} * staging_.height * staging_.width * staging_.pixel_bytes;
  Staging staging = staging_;
  OutputStage stage;
  arithmetic_.Apply(operands.zero_point, staging, stage);
  kernels_->stage(staging, operands.input + image * image_bytes,
                  operands.input + shape.batch * image_bytes, axis.Position(first_row, 0),
                  (rows - 1) * axis.stride + axis.span(), scratch);
  const int32_t length = shape.window.columns.output * shape.output_channels;
  const size_t output_bytes = OutputBytes(arithmetic_.finish);
  std::byte* output = operands.output + (image * axis.output + first_row) * length * output_bytes;
  const auto kernel =
      kernels_->depthwise[static_cast<int>(arithmetic_.word)][static_cast<int>(arithmetic_.finish)];
  for (int32_t block = 0; block < blocks_; ++block) {
    const int32_t first = 4 * kernels_->lanes * block;
    const auto count = static_cast<int32_t>(DivideUp(length - first, period_));
    const int32_t stored = std::min(4 * kernels_->lanes, period_ - first);
    kernel({scratch + first * arithmetic_.staged_bytes(), staging.pitch() * axis.stride,
            tap_offsets_, shape.taps(), operands.packed + block * BlockBytes(),
            output + first * output_bytes, length * output_bytes, rows, count, period_, stored,
            std::min(stored, length - first - (count - 1) * period_), &stage});
  }
}

void DepthwisePlan::Run(const Frame& frame, const GemmPlan::Operands& operands) const {
  const int64_t strips = int64_t{layer_.shape.batch} * strips_;
  frame.ParallelFor(tasks_, [&](int task) {
    for (int64_t strip = strips * task / tasks_; strip < strips * (task + 1) / tasks_; ++strip) {
      RunStrip(operands, static_cast<int32_t>(strip), operands.scratch + task * task_scratch_);
    }
  });
}

}  // namespace octavo::tuned
