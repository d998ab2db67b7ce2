#include "kernels/cpu/tuned/sliding_plan.h"

#include <algorithm>

namespace octavo::tuned {

// Gathering four pieces costs more than staging does, so it is only for a remainder.
bool SlidingPlan::Suits(const Microkernels& kernels, const Layer& layer) {
  const auto& [rows, columns] = layer.shape.window;
  return layer.is_depthwise() && rows.taps == 3 && columns.taps == 3 && rows.dilation == 1 &&
         columns.dilation == 1 && rows.stride == columns.stride && rows.stride <= 2 &&
         kernels.sliding[0][0] != nullptr && layer.shape.output_channels >= 2 * kernels.lanes;
}

std::optional<SlidingPlan> SlidingPlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                               const Arithmetic& arithmetic, int /*variant*/) {
  if (arithmetic.word != Word::kBytes || arithmetic.epilogue != Epilogue::kNarrow) return {};
  return SlidingPlan(kernels, layer, arithmetic);
}

template <typename Visit>
void SlidingPlan::ForEachBlock(const Visit& visit) const {
  const int32_t channels = layer_.shape.output_channels;
  int32_t pieces = channels < vector_bytes() ? 2 : 1;
  for (int32_t done = 0; done < channels; done += vector_bytes() / pieces) {
    while (pieces < 4 && vector_bytes() / pieces >= 2 * (channels - done)) pieces *= 2;
    visit(std::min(done, channels - vector_bytes() / pieces), pieces);
  }
}

// Blocks may share cache lines, so they take turns on strips that stay well within L2.
bool SlidingPlan::Schedule(PrepareContext& context) {
  constexpr int64_t kStripBytes = 96 << 10;
  const ops::Convolution& shape = layer_.shape;
  const auto& [rows, columns] = shape.window;
  const int64_t row_bytes = int64_t{columns.output} * shape.output_channels;
  const int tasks = TaskCount(row_bytes * rows.output * shape.batch / 3, context.threads());
  const int64_t groups = DivideUp(rows.output, SlidingRows(stride()));
  const int64_t wanted = DivideUp(kStripBytes, 2 * stride() * row_bytes);
  const int64_t strips = DivideUp(DivideUp(groups, wanted), tasks) * tasks;
  strip_rows_ = static_cast<int32_t>(DivideUp(groups, strips) * SlidingRows(stride()));
  split_ = {.tasks = tasks,
            .images = shape.batch,
            .strips = static_cast<int32_t>(DivideUp(rows.output, strip_rows_))};
  split_.DropIdleTasks();
  return true;
}

// After the blocks comes a vector of padding.
size_t SlidingPlan::packed_bytes() const {
  size_t bytes = vector_bytes();
  ForEachBlock([&](int32_t, int32_t) { bytes += BlockBytes(); });
  return bytes;
}

void SlidingPlan::Pack(const LayerValues& values, std::byte* packed) const {
  const FilterLayout& filter = layer_.filter;
  const ptrdiff_t bytes = vector_bytes();
  std::fill_n(packed, packed_bytes(), std::byte{0});
  ForEachBlock([&](int32_t first, int32_t pieces) {
    for (int32_t element = 0; element < bytes; ++element) {
      const int32_t channel = first + element % (vector_bytes() / pieces);
      // Zips work within each 16 bytes, and deal those out to four vectors.
      const int32_t lane = element / 16 * 4 + element % 4;
      std::byte* constants = packed + element % 16 / 4 * (BlockBytes() / 4);
      std::byte* word = constants + kConstantKinds * bytes + ptrdiff_t{4} * lane;
      int32_t sum = 0;
      for (int32_t x = 0; x < 3; ++x, word += bytes) {
        sum += arithmetic_.CopyWeights(layer_, values, channel,
                                       channel * filter.output_step + x * filter.column_step,
                                       filter.row_step, 3, word);
        if (stride() == 1) std::copy_n(word, 3, word + 3 * bytes + 1);
      }
      arithmetic_.SetConstants(layer_, values, channel, sum, kernels_->lanes, lane, constants);
    }
    packed += BlockBytes();
  });
  std::fill_n(packed, bytes, static_cast<std::byte>(layer_.input_zero_point));
}

void SlidingPlan::Run(const Frame& frame, const GemmPlan::Operands& operands) const {
  const ops::WindowAxis& rows = layer_.shape.window.rows;
  const ops::WindowAxis& columns = layer_.shape.window.columns;
  const ptrdiff_t channels = layer_.shape.output_channels;
  const std::byte* padding = operands.packed + packed_bytes() - vector_bytes();
  split_.Run(frame, [&](int /*task*/, size_t image, int32_t strip, Range /*blocks*/) {
    const int32_t first_row = strip * strip_rows_;
    const std::byte* input = operands.input + image * rows.input * columns.input * channels;
    std::byte* output =
        operands.output + (image * rows.output + first_row) * columns.output * channels;
    SlidingTask task{.padding = padding,
                     .packed = operands.packed,
                     .stage = &arithmetic_.stage,
                     .channels = channels,
                     .width = columns.input,
                     .columns = columns.output,
                     .height = rows.input,
                     .rows = std::min(strip_rows_, rows.output - first_row),
                     .top = rows.Position(first_row, 0),
                     .left = columns.Position(0, 0),
                     .flip = arithmetic_.flip};
    ForEachBlock([&](int32_t first, int32_t pieces) {
      task.input = input + first;
      task.output = output + first;
      kernels_->sliding[stride() - 1][pieces / 2](task);
      task.packed += BlockBytes();
    });
  });
}

}  // namespace octavo::tuned
