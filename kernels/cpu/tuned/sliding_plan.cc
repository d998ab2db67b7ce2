#include "kernels/cpu/tuned/sliding_plan.h"

#include <algorithm>
#include <bit>

namespace octavo::tuned {

bool SlidingPlan::Suits(const Microkernels& /*kernels*/, const Layer& layer) {
  const auto& [rows, columns] = layer.shape.window;
  return layer.is_depthwise() && rows.taps == 3 && columns.taps == 3 && rows.dilation == 1 &&
         columns.dilation == 1 && rows.stride == columns.stride && rows.stride <= 2;
}

std::optional<SlidingPlan> SlidingPlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                               const Arithmetic& arithmetic, int /*variant*/) {
  const SlidingPlan plan(kernels, layer, arithmetic);
  // Gathering four pieces costs more than staging does, so that is only for a remainder.
  const int32_t fewest = plan.block_channels() / (plan.has_pieces() ? 2 : 1);
  if (plan.microkernels()[0] == nullptr || layer.shape.output_channels < fewest) return {};
  return plan;
}

template <typename Visit>
void SlidingPlan::ForEachBlock(const Visit& visit) const {
  const int32_t channels = layer_.shape.output_channels;
  const int32_t whole = block_channels();
  int32_t pieces = channels < whole ? 2 : 1;
  for (int32_t done = 0; done < channels; done += whole / pieces) {
    while (has_pieces() && pieces < 4 && whole / pieces >= 2 * (channels - done)) pieces *= 2;
    visit(std::min(done, channels - whole / pieces), pieces);
  }
}

// Blocks may share cache lines, so they take turns on strips that stay within L2. On a Zen 5,
// strips that fit L1 were up to 30% slower, since each reads all blocks' weights again.
bool SlidingPlan::Schedule(PrepareContext& context) {
  constexpr int64_t kStripElements = 96 << 10;
  const ops::Convolution& shape = layer_.shape;
  const auto& [rows, columns] = shape.window;
  const int64_t row_elements = int64_t{columns.output} * shape.output_channels;
  constexpr int64_t kElementsPerCycle = 3;  // Of bytes, with AVX-512 there.
  const int tasks =
      TaskCount(row_elements * rows.output * shape.batch / kElementsPerCycle, context.threads());
  const int64_t groups = DivideUp(rows.output, block_layout().output_rows());
  const int64_t wanted = DivideUp(kStripElements, 2 * rows.stride * row_elements);
  const int64_t strips = DivideUp(DivideUp(groups, wanted), tasks) * tasks;
  strip_rows_ = static_cast<int32_t>(DivideUp(groups, strips) * block_layout().output_rows());
  split_ = {.tasks = tasks,
            .images = shape.batch,
            .strips = static_cast<int32_t>(DivideUp(rows.output, strip_rows_))};
  split_.DropIdleTasks();
  return true;
}

// A vector of padding comes before the blocks.
size_t SlidingPlan::packed_bytes() const {
  size_t bytes = vector_bytes();
  ForEachBlock([&](int32_t, int32_t) { bytes += BlockBytes(); });
  return bytes;
}

void SlidingPlan::PackChannel(const LayerValues& values, int32_t channel, int lane,
                              std::byte* constants) const {
  const SlidingLayout layout = block_layout();
  const FilterLayout& filter = layer_.filter;
  const int value_bytes = arithmetic_.staged_bytes();
  int32_t sum = 0;
  for (int32_t x = 0; x < 3; ++x) {
    // A zero, the column's three weights, and then zeros.
    alignas(float) std::array<std::byte, 16> column = {};
    sum += arithmetic_.CopyWeights(layer_, values, channel,
                                   channel * filter.output_step + x * filter.column_step,
                                   filter.row_step, 3, column.data() + value_bytes);
    for (int row = layout.first_row(); row <= layout.last_row(); ++row) {
      std::copy_n(column.data() + ptrdiff_t{row + 1} * value_bytes, 4,
                  constants + layout.Weights(row, x) * vector_bytes() + ptrdiff_t{4} * lane);
    }
    // CopyWeights gives no sum for pairs, as staging takes the data's zero point off. Here nothing
    // does.
    if (layout.word == Word::kPairs) {
      for (const int16_t weight : std::bit_cast<std::array<int16_t, 8>>(column)) sum += weight;
    }
  }
  arithmetic_.SetConstants(layer_, values, channel, sum, kernels_->lanes, lane, constants);
}

void SlidingPlan::Pack(const LayerValues& values, std::byte* packed) const {
  const int vectors = block_layout().vectors();
  std::fill_n(packed, packed_bytes(), std::byte{0});
  packed = std::fill_n(packed, vector_bytes(), static_cast<std::byte>(layer_.input_zero_point));
  ForEachBlock([&](int32_t first, int32_t pieces) {
    // Zipping sends each four values to the next vector, and keeps them in their 128 bits.
    for (int32_t element = 0; element < block_channels(); ++element) {
      PackChannel(values, first + element % (block_channels() / pieces),
                  element / 4 / vectors * 4 + element % 4,
                  packed + element / 4 % vectors * (BlockBytes() / vectors));
    }
    packed += BlockBytes();
  });
}

void SlidingPlan::Run(const Frame& frame, const GemmPlan::Operands& operands) const {
  const ops::WindowAxis& rows = layer_.shape.window.rows;
  const ops::WindowAxis& columns = layer_.shape.window.columns;
  const ptrdiff_t element_bytes = OutputBytes(arithmetic_.epilogue);
  const ptrdiff_t pixel_bytes = element_bytes * layer_.shape.output_channels;
  split_.Run(frame, [&](int /*task*/, size_t image, int32_t strip, Range /*blocks*/) {
    const int32_t first_row = strip * strip_rows_;
    const std::byte* input = operands.input + image * rows.input * columns.input * pixel_bytes;
    std::byte* output =
        operands.output + (image * rows.output + first_row) * columns.output * pixel_bytes;
    SlidingTask task{.padding = operands.packed,
                     .packed = operands.packed + vector_bytes(),
                     .stage = &arithmetic_.stage,
                     .pixel_bytes = pixel_bytes,
                     .width = columns.input,
                     .columns = columns.output,
                     .height = rows.input,
                     .rows = std::min(strip_rows_, rows.output - first_row),
                     .top = rows.Position(first_row, 0),
                     .left = columns.Position(0, 0),
                     .stride = rows.stride,
                     .flip = arithmetic_.flip};
    ForEachBlock([&](int32_t first, int32_t pieces) {
      task.input = input + first * element_bytes;
      task.output = output + first * element_bytes;
      microkernels()[pieces / 2](task);
      task.packed += BlockBytes();
    });
  });
}

}  // namespace octavo::tuned
