#include "kernels/cpu/tuned/winograd_plan.h"

#include <algorithm>

#include "kernels/cpu/tuned/interleave.h"

namespace octavo::tuned {

WinogradPlan::WinogradPlan(const Microkernels& kernels, const Layer& layer,
                           const Arithmetic& arithmetic)
    : kernels_(&kernels),
      layer_(layer),
      arithmetic_(arithmetic),
      words_(static_cast<int32_t>(DivideUp(layer.shape.input_channels, 2))),
      vectors_(static_cast<int32_t>(DivideUp(layer.shape.output_channels, kernels.lanes))),
      row_patches_(static_cast<int32_t>(DivideUp(layer.shape.window.columns.output, 2))),
      // An odd number of cache lines, so that the patches of a group fall in different sets.
      patch_bytes_(size_t{64} * (words_ | 1)),
      transforms_late_(vectors_ * TransformedBytes() > kMaxWidenedBytes) {
  const auto& [rows, columns] = layer.shape.window;
  staging_.widen = true;
  staging_.height = rows.input;
  staging_.width = columns.input;
  staging_.pixel_bytes = layer.shape.input_channels;
  staging_.left = columns.padding;
  staging_.pixels = 2 * row_patches_ + 2;
}

bool WinogradPlan::Suits(const Microkernels& kernels, const Layer& layer) {
  const ops::Convolution& shape = layer.shape;
  // Small images and few channels leave too little to save, and huge ones would overflow offsets.
  const auto is_plain = [](const ops::WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= 4 &&
           axis.output <= 1 << 20;
  };
  return kernels.winograd != nullptr && ElementBits(layer.input_type) == 8 && shape.groups == 1 &&
         is_plain(shape.window.rows) && is_plain(shape.window.columns) && shape.input_channels >= 6;
}

std::optional<WinogradPlan> WinogradPlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                                 const Arithmetic& arithmetic, int /*variant*/) {
  if (arithmetic.word != Word::kPairs || arithmetic.epilogue != Epilogue::kNarrow ||
      !layer.has_centred_filter() || layer.Reach() > INT32_MAX / 4)
    return {};
  return WinogradPlan(kernels, layer, arithmetic);
}

bool WinogradPlan::Schedule(PrepareContext& context) {
  const int threads = context.threads();
  const ops::Convolution& shape = layer_.shape;
  const int64_t patch_rows = DivideUp(shape.window.rows.output, 2);
  const int64_t patches = shape.batch * patch_rows * row_patches_;
  const auto blocks = static_cast<int32_t>(DivideUp(vectors_, 2));
  const int tasks = TaskCount(patches * vectors_ * (8 * words_ + 24), threads);
  // Transforming a block's weights takes as long as using them on a few patches, so then a strip
  // needs many. Otherwise a few groups will do, and they stay in L1.
  const int64_t wanted = transforms_late_ ? 96 : 24;
  const bool by_blocks = blocks >= tasks && (transforms_late_ ? patches < wanted * tasks
                                                              : shape.batch * patch_rows < tasks);
  int64_t strips = DivideUp(patch_rows, DivideUp(wanted, row_patches_));
  if (!by_blocks && shape.batch % tasks != 0) strips = DivideUp(strips, tasks) * tasks;
  strip_rows_ = static_cast<int32_t>(2 * DivideUp(patch_rows, strips));
  split_ = {tasks, by_blocks, shape.batch,
            static_cast<int32_t>(DivideUp(shape.window.rows.output, strip_rows_)), blocks};
  split_.DropIdleTasks();

  patches_offset_ = AlignUp(staging_.pitch() * (strip_rows_ + 2) + kStagingSlack, kArenaAlignment);
  weights_offset_ = patches_offset_ +
                    patch_bytes_ * (size_t{1} * strip_rows_ / 2 * row_patches_ + kWinogradGroup);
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
      kernels_->winograd->transform_weights(narrow, vectors * words_, weights);
  }
}

void WinogradPlan::RunStrip(const GemmPlan::Operands& operands, size_t image, int32_t first_row,
                            Range blocks, std::byte* scratch) const {
  const ops::Convolution& shape = layer_.shape;
  const WinogradKernels& winograd = *kernels_->winograd;
  const int32_t rows = std::min(strip_rows_, shape.window.rows.output - first_row);
  const int32_t columns = shape.window.columns.output;
  const int32_t patch_rows = (rows + 1) / 2;
  const size_t image_bytes = size_t{1} * staging_.height * staging_.width * staging_.pixel_bytes;
  Staging staging = staging_;
  OutputStage stage;
  arithmetic_.Apply(operands.zero_point, staging, stage);
  kernels_->stage(staging, operands.input + image * image_bytes,
                  operands.input + shape.batch * image_bytes,
                  shape.window.rows.Position(first_row, 0), 2 * patch_rows + 2, scratch);
  std::byte* patches = scratch + patches_offset_;
  for (size_t row = 0; row < static_cast<size_t>(patch_rows); ++row) {
    winograd.transform_patches({scratch + 2 * row * staging.pitch(), staging.pitch(),
                                staging.staged_pixel_bytes(), row_patches_,
                                patches + row * row_patches_ * patch_bytes_, size_t{4} * words_,
                                patch_bytes_});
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
      winograd.transform_weights(weights, vectors * words_, scratch + weights_offset_);
      weights = scratch + weights_offset_;
    }
    winograd.multiply[vectors - 1](
        {patches, patch_bytes_, patch_rows * row_patches_, words_, weights, rows, columns,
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
