#include "kernels/cpu/tuned/winograd_plan.h"

#include <algorithm>

#include "kernels/cpu/tuned/interleave.h"

namespace octavo::tuned {

WinogradPlan::WinogradPlan(const Microkernels& kernels, const Layer& layer,
                           const Arithmetic& arithmetic, PatchSize size)
    : kernels_(&kernels),
      form_(kernels.winograd[size]),
      layer_(layer),
      arithmetic_(arithmetic),
      side_(size == kLargePatches ? 4 : 2),
      words_(static_cast<int32_t>(DivideUp(layer.shape.input_channels, 2))),
      vectors_(static_cast<int32_t>(DivideUp(layer.shape.output_channels, kernels.lanes))),
      row_patches_(static_cast<int32_t>(DivideUp(layer.shape.window.columns.output, side_))),
      // An odd number of cache lines, so that the patches of a group fall in different sets.
      patch_bytes_(64 * (DivideUp(static_cast<int64_t>(4 * places() * words_), 64) | 1)) {
  const auto& [rows, columns] = layer.shape.window;
  staging_.widen = true;
  staging_.height = rows.input;
  staging_.width = columns.input;
  staging_.pixel_bytes = layer.shape.input_channels;
  staging_.left = columns.padding;
  staging_.pixels = side_ * row_patches_ + 2;
  // Transformed weights are up to eight times as large. That is worth some of L2 only if there are
  // too few patches to share the cost of transforming them.
  const bool few_patches = layer.open_axes <= 1 && ImagePatches() <= 4;
  transforms_late_ = vectors_ * TransformedBytes() > (few_patches ? 4 : 1) * kMaxWidenedBytes;
}

int64_t WinogradPlan::ImagePatches() const {
  return DivideUp(layer_.shape.window.rows.output, side_) * row_patches_;
}

bool WinogradPlan::IsPossible() const {
  return form_ != nullptr && arithmetic_.epilogue == Epilogue::kNarrow &&
         (side_ == 4 ? arithmetic_.small_sums : layer_.Reach() < SumLimit(kSmallPatches));
}

// Of one image and one vector of output channels, in multiply-accumulate instructions. The
// constants are for each place, and were fitted to 40 layers with AVX2 and with AVX-512 on a Zen 5.
int64_t WinogradPlan::Cost() const {
  constexpr int64_t kOutputTransform = 8;
  constexpr int64_t kInputTransform = 6;
  const int64_t weight_transform = kernels_->lanes * 3 / 8;  // Stores to L2 limit it.
  const auto count = static_cast<int64_t>(places());
  const int64_t patch = count * (words_ + kOutputTransform) +
                        count * kInputTransform * DivideUp(words_, kernels_->lanes) / vectors_;
  return ImagePatches() * patch + (transforms_late_ ? count * weight_transform * words_ : 0);
}

bool WinogradPlan::IsCheapest() const {
  const WinogradPlan smaller(*kernels_, layer_, arithmetic_, kSmallPatches);
  if (smaller.IsPossible() && smaller.Cost() < Cost()) return false;
  // A GemmPlan comes nearer to the peak, by about a tenth.
  const auto& [rows, columns] = layer_.shape.window;
  const int64_t words = DivideUp(9 * words_, kernels_->has_bytes ? 2 : 1);
  return 10 * Cost() < 9 * (words + kEpilogueCost) * rows.output * columns.output;
}

bool WinogradPlan::Suits(const Microkernels& kernels, const Layer& layer) {
  const ops::Convolution& shape = layer.shape;
  // Huge layers would overflow offsets and costs.
  const auto is_plain = [](const ops::WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output <= 1 << 20;
  };
  if (kernels.winograd[kLargePatches] == nullptr || ElementBits(layer.input_type) != 8 ||
      shape.groups != 1 || !is_plain(shape.window.rows) || !is_plain(shape.window.columns) ||
      shape.input_channels > 1 << 12 || !layer.has_centred_filter())
    return false;
  // Bounding the sums takes a pass over the weights. A layer that would not gain even with small
  // sums is declined before that.
  const Arithmetic best_case{.epilogue = Epilogue::kNarrow, .small_sums = true};
  for (const PatchSize size : {kLargePatches, kSmallPatches}) {
    const WinogradPlan plan(kernels, layer, best_case, size);
    if (plan.IsPossible() && plan.IsCheapest()) return true;
  }
  return false;
}

std::optional<WinogradPlan> WinogradPlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                                 const Arithmetic& arithmetic, int variant) {
  const WinogradPlan plan(kernels, layer, arithmetic, static_cast<PatchSize>(variant));
  return plan.IsPossible() ? std::optional(plan) : std::nullopt;
}

bool WinogradPlan::Schedule(PrepareContext& context) {
  if (!IsCheapest()) return false;
  const int threads = context.threads();
  const ops::Convolution& shape = layer_.shape;
  const int64_t patch_rows = DivideUp(shape.window.rows.output, side_);
  const int64_t patches = shape.batch * ImagePatches();
  const auto blocks = static_cast<int32_t>(DivideUp(vectors_, 2));
  const int tasks = TaskCount(Cost() * shape.batch * vectors_ / 2, threads);
  // Transforming a block's weights takes as long as using them on a few patches, so then a strip
  // needs many. Otherwise a few groups will do, and they stay in L1.
  const int64_t wanted = transforms_late_ ? 96 : 24;
  const bool by_blocks = blocks >= tasks && (transforms_late_ ? patches < wanted * tasks
                                                              : shape.batch * patch_rows < tasks);
  int64_t strips = DivideUp(patch_rows, DivideUp(wanted, row_patches_));
  if (!by_blocks && shape.batch % tasks != 0) strips = DivideUp(strips, tasks) * tasks;
  const int64_t strip_patch_rows = DivideUp(patch_rows, strips);
  strip_rows_ = static_cast<int32_t>(side_ * strip_patch_rows);
  split_ = {tasks, by_blocks, shape.batch,
            static_cast<int32_t>(DivideUp(shape.window.rows.output, strip_rows_)), blocks};
  split_.DropIdleTasks();

  patches_offset_ = AlignUp(std::max(staging_.pitch() * (side_ + 2) + kStagingSlack,
                                     4 * places() * kernels_->lanes * kMaxTileRows),
                            kArenaAlignment);
  weights_offset_ =
      patches_offset_ + patch_bytes_ * strip_patch_rows * row_patches_ + kStagingSlack;
  task_scratch_ =
      AlignUp(weights_offset_ + (transforms_late_ ? 2 * TransformedBytes() : 0), kArenaAlignment);
  return scratch_bytes() < kLargestStrip;
}

size_t WinogradPlan::packed_bytes() const {
  // Pack builds each block's bytes, and a vector's for one tap, at the end.
  return AlignUp(vectors_ * PackedBytes() + 3 * NarrowBytes(), kArenaAlignment);
}

void WinogradPlan::Pack(const LayerValues& values, std::byte* packed) const {
  const ops::Convolution& shape = layer_.shape;
  const int32_t lanes = kernels_->lanes;
  const size_t row_bytes = size_t{2} * words_;
  const size_t tap_bytes = size_t{2} * lanes;
  std::byte* spare = packed + vectors_ * PackedBytes();
  std::byte* rows = spare + 2 * NarrowBytes();
  for (int32_t vector = 0; vector < vectors_; ++vector) {
    const size_t within = vector % 2;
    const size_t vectors = within == 0 && vector + 1 == vectors_ ? 1 : 2;
    std::byte* block = packed + (vector - within) * PackedBytes();
    std::byte* constants = block + within * ConstantBytes();
    std::byte* weights = block + vectors * ConstantBytes();
    std::byte* narrow = transforms_late_ ? weights : spare;
    const int32_t first = vector * lanes;
    const int32_t count = std::min(lanes, shape.output_channels - first);
    std::fill_n(constants, ConstantBytes(), std::byte{0});
    for (int32_t i = 0; i < count; ++i)
      arithmetic_.SetConstants(layer_, values, first + i, 0, lanes, i, constants);
    std::fill_n(rows, lanes * row_bytes, std::byte{0});
    for (int32_t tap = 0; tap < 9; ++tap) {
      for (int32_t i = 0; i < count; ++i) {
        layer_.CopyBytes(values, shape.FilterIndex(first + i, tap / 3, tap % 3, 0), 1,
                         shape.input_channels, rows + i * row_bytes);
      }
      Interleave<2>(rows, row_bytes, lanes, narrow + (9 * within + tap) * tap_bytes,
                    9 * vectors * tap_bytes);
    }
    if (!transforms_late_ && within + 1 == vectors)
      form_->transform_weights(narrow, vectors * words_, weights);
  }
}

void WinogradPlan::RunStrip(const GemmPlan::Operands& operands, size_t image, int32_t first_row,
                            Range blocks, std::byte* scratch) const {
  const ops::Convolution& shape = layer_.shape;
  const int32_t rows = std::min(strip_rows_, shape.window.rows.output - first_row);
  const int32_t columns = shape.window.columns.output;
  const size_t image_bytes = size_t{1} * staging_.height * staging_.width * staging_.pixel_bytes;
  Staging staging = staging_;
  OutputStage stage;
  arithmetic_.Apply(operands.zero_point, staging, stage);
  std::byte* patches = scratch + patches_offset_;
  int32_t count = 0;
  for (int32_t row = 0; row < rows; row += side_, count += row_patches_) {
    kernels_->stage(staging, operands.input + image * image_bytes,
                    operands.input + shape.batch * image_bytes,
                    shape.window.rows.Position(first_row + row, 0), side_ + 2, scratch);
    form_->transform_patches({scratch, staging.pitch(), staging.staged_pixel_bytes(), row_patches_,
                              patches + count * patch_bytes_, size_t{4} * words_, patch_bytes_});
  }

  const size_t channels = shape.output_channels;
  std::byte* output =
      operands.output + (image * shape.window.rows.output + first_row) * columns * channels;
  for (int32_t vector = 2 * blocks.first; vector < 2 * blocks.end; vector += 2) {
    const size_t vectors = std::min(vectors_ - vector, 2);
    const int32_t first = vector * kernels_->lanes;
    const std::byte* constants = operands.packed + vector * PackedBytes();
    const std::byte* weights = constants + vectors * ConstantBytes();
    if (transforms_late_) {
      form_->transform_weights(weights, vectors * words_, scratch + weights_offset_);
      weights = scratch + weights_offset_;
    }
    form_->multiply[vectors - 1](
        {patches, patch_bytes_, count, words_, weights, scratch, rows, columns,
         GemmTask{.packed = constants,
                  .output = output + first,
                  .output_stride = channels,
                  .channels = std::min(2 * kernels_->lanes, shape.output_channels - first),
                  .stage = &stage}});
  }
}

void WinogradPlan::Run(const Frame& frame, const GemmPlan::Operands& operands) const {
  split_.Run(frame, [&](int task, size_t image, int32_t strip, Range blocks) {
    RunStrip(operands, image, strip * strip_rows_, blocks, operands.scratch + task * task_scratch_);
  });
}

}  // namespace octavo::tuned
