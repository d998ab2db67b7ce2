#include "kernels/cpu/tuned/depthwise_plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace octavo::tuned {
namespace {

constexpr int32_t kLargestFlatStride = 4;  // kStagingSlack covers a last block at this stride.

}  // namespace

bool DepthwisePlan::ChooseColumns(bool may_flow) {
  const ops::WindowAxis& columns = layer_.shape.window.columns;
  const int32_t channels = layer_.shape.output_channels;
  const int input_bytes = ElementBits(layer_.input_type) / 8;
  // At a stride, a vector cannot go on into the next pixel.
  const bool can_flow = may_flow && (columns.stride == 1 || (channels % kernels_->lanes == 0 &&
                                                             columns.stride <= kLargestFlatStride));
  const int64_t flat =
      std::min(std::lcm(int64_t{channels}, int64_t{block()}), int64_t{columns.output} * channels);
  sliced_ = columns.input > 1 && channels > block() &&
            !(can_flow && channels % block() != 0 && flat <= 3 * block());
  pixel_words_ = sliced_ ? block() : channels;
  const bool flows = !sliced_ && can_flow && channels <= 2 * block() && flat <= 9 * block();
  period_ = flows ? static_cast<int32_t>(flat) : channels;
  blocks_ = static_cast<int32_t>(DivideUp(period_, block()));

  const int32_t pixels = (columns.output - 1) * columns.stride + columns.span();
  if (int64_t{pixels} * pixel_words_ > kLargestStrip / 4) return false;
  const int32_t before = std::min(columns.padding, pixels);
  const int32_t inside = std::min(columns.input, pixels - before);
  banding_.widen = arithmetic_.staged_bytes() > input_bytes;
  banding_.row_bytes = size_t{1} * columns.input * channels * input_bytes;
  banding_.words_before = before * pixel_words_;
  banding_.runs = sliced_ ? inside : std::min(inside, 1);
  banding_.run_words = sliced_ ? block() : inside * channels;
  banding_.run_step = channels * input_bytes;
  banding_.words_after = (pixels - before - inside) * pixel_words_;
  return true;
}

bool DepthwisePlan::ChooseRows(bool may_pair) {
  const ops::WindowAxis& rows = layer_.shape.window.rows;
  const int per_word = ValuesPerWord(arithmetic_.word);
  if (std::max(rows.stride, rows.dilation) > kLargestStrip) return false;
  column_words_ = static_cast<int32_t>(DivideUp(rows.taps, per_word));
  if (may_pair && rows.output > 1 && rows.stride % rows.dilation == 0 &&
      rows.taps + rows.stride / rows.dilation <= column_words_ * per_word)
    group_rows_ = 2;
  const int32_t word_step = per_word * rows.dilation;
  const int32_t group_step = rows.output > group_rows_ ? group_rows_ * rows.stride : word_step;
  banding_.height = rows.input;
  banding_.row_step = rows.dilation;
  banding_.band_step = column_words_ > 1 ? std::gcd(group_step, word_step) : group_step;
  group_bands_ = group_step / banding_.band_step;
  word_bands_ = word_step / banding_.band_step;
  return true;
}

// A block's constants are loaded once for a strip, so a strip needs enough places to use them.
bool DepthwisePlan::ChooseStrips(int threads) {
  constexpr int64_t kStripBytes = 20 << 10;
  constexpr int64_t kFewestPlaces = 24;
  const ops::Convolution& shape = layer_.shape;
  const int32_t rows = shape.window.rows.output;
  const int64_t length = int64_t{shape.window.columns.output} * shape.output_channels;
  const auto pitch = static_cast<int64_t>(banding_.pitch());
  const int tasks =
      TaskCount(DivideUp(length, block()) * shape.batch * rows * (24 + 4 * words()), threads);
  const int64_t groups = DivideUp(rows, group_rows_);
  const int64_t wanted =
      std::max({kStripBytes / (pitch * group_bands_), DivideUp(kFewestPlaces * period_, length),
                int64_t{3} * (BandsFor(1) - 1) / group_bands_});
  const int64_t strips = DivideUp(DivideUp(groups, wanted), tasks) * tasks;
  const auto strip_groups = static_cast<int32_t>(DivideUp(groups, strips));
  strip_rows_ = strip_groups * group_rows_;
  split_ = {.tasks = tasks,
            .images = shape.batch,
            .strips = static_cast<int32_t>(DivideUp(groups, strip_groups))};
  split_.DropIdleTasks();
  const int64_t staged = pitch * BandsFor(strip_groups);
  task_scratch_ = AlignUp(staged + kStagingSlack, kArenaAlignment);
  return staged <= kLargestStrip;
}

std::optional<DepthwisePlan> DepthwisePlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                                   const Arithmetic& arithmetic, int variant) {
  DepthwisePlan plan(kernels, layer, arithmetic);
  auto& [rows, columns] = plan.layer_.shape.window;
  // A signal along one row is the same memory as one down a column, whose taps fill the words.
  if (rows.input == 1 && rows.output == 1 && rows.taps == 1 && rows.padding == 0 &&
      !layer.is_float() && (layer.open_axes & 2) == 0) {
    plan.turned_ = true;
    std::swap(rows, columns);
    std::swap(plan.layer_.filter.row_step, plan.layer_.filter.column_step);
  }
  if (columns.output == 1) columns.stride = 1;
  if (!plan.ChooseColumns(variant == 0) || !plan.ChooseRows(variant == 0) ||
      plan.packed_bytes() > kLargestStrip)
    return {};
  return plan;
}

bool DepthwisePlan::Schedule(PrepareContext& context) {
  if (!ChooseStrips(context.threads())) return false;
  const ops::WindowAxis& columns = layer_.shape.window.columns;
  auto* offsets = context.Allocate<int32_t>(words());
  auto* vectors = context.Allocate<std::array<int32_t, 4>>(blocks_);
  if (vectors == nullptr) return true;
  word_offsets_ = offsets;
  vector_offsets_ = vectors;
  for (size_t word = 0; word < static_cast<size_t>(column_words_); ++word) {
    for (size_t column = 0; column < static_cast<size_t>(columns.taps); ++column) {
      *offsets++ = static_cast<int32_t>(word * word_bands_ * banding_.pitch() +
                                        4 * column * columns.dilation * pixel_words_);
    }
  }
  for (int32_t vector = 0; vector < 4 * blocks_; ++vector) {
    const int32_t element = (sliced_ ? vector % 4 : vector) * kernels_->lanes;
    const int32_t pixel = element < period_ ? element / pixel_words_ : 0;
    vectors[vector / 4][vector % 4] = 4 * (element + pixel * (columns.stride - 1) * pixel_words_);
  }
  return true;
}

void DepthwisePlan::Pack(const LayerValues& values, std::byte* packed) const {
  const int lanes = kernels_->lanes;
  const int per_word = ValuesPerWord(arithmetic_.word);
  const auto& [rows, columns] = layer_.shape.window;
  const FilterLayout& filter = layer_.filter;
  std::fill_n(packed, packed_bytes(), std::byte{0});
  for (int32_t element = 0; element < period_; ++element) {
    const int32_t channel = element % layer_.shape.output_channels;
    const int32_t within = element % block();
    std::byte* constants = packed + element / block() * (packed_bytes() / blocks_);
    std::byte* word = constants + ConstantBytes() + ptrdiff_t{4} * within;
    int32_t sum = 0;
    for (int32_t row = 0; row < group_rows_; ++row) {
      sum = 0;
      for (int32_t i = 0; i < column_words_; ++i) {
        const int32_t first = i * per_word - row * rows.stride / rows.dilation;
        const int32_t begin = std::max(first, 0);
        const int32_t end = std::min(first + per_word, rows.taps);
        for (int32_t x = 0; x < columns.taps; ++x, word += ptrdiff_t{4} * block()) {
          if (begin >= end) continue;
          sum += arithmetic_.CopyWeights(
              layer_, values, channel,
              channel * filter.output_step + begin * filter.row_step + x * filter.column_step,
              filter.row_step, end - begin,
              word + ptrdiff_t{begin - first} * arithmetic_.staged_bytes());
        }
      }
    }
    arithmetic_.SetConstants(layer_, values, channel, sum, lanes, within % lanes,
                             constants + within / lanes * (ConstantBytes() / 4));
  }
}

void DepthwisePlan::RunStrip(const GemmPlan::Operands& operands, size_t image, int32_t first_row,
                             std::byte* scratch) const {
  const ops::Convolution& shape = layer_.shape;
  const auto& [axis, columns] = shape.window;
  const int32_t rows = std::min(strip_rows_, axis.output - first_row);
  const auto groups_from = [&](int32_t row) {
    return group_rows_ == 1 ? rows : (rows - row + 1) / 2;
  };
  const size_t image_bytes = banding_.height * banding_.row_bytes;
  const size_t input_bytes = ElementBits(layer_.input_type) / 8;
  const size_t output_bytes = OutputBytes(arithmetic_.epilogue);
  const int32_t length = columns.output * shape.output_channels;
  const auto word = static_cast<int>(arithmetic_.word);
  Banding banding = banding_;
  OutputStage stage;
  arithmetic_.Apply(operands.zero_point, banding, stage);

  DepthwiseTask task{};
  task.input = scratch;
  task.input_pitch = banding.pitch() * group_bands_;
  task.input_step = 4 * (sliced_ ? block() : period_) * columns.stride;
  task.word_offsets = word_offsets_;
  task.words = words();
  task.constants = operands.packed;
  task.output_pitch = output_bytes * length * group_rows_;
  task.output_step = output_bytes * period_;
  task.stage = &stage;
  for (int32_t index = 0; index < blocks_; ++index, task.constants = task.weights) {
    const int32_t first = index * block();
    if (index == 0 || sliced_) {
      kernels_->stage_bands[word](banding,
                                  operands.input + image * image_bytes + first * input_bytes,
                                  operands.input + shape.batch * image_bytes,
                                  axis.Position(first_row, 0), BandsFor(groups_from(0)), scratch);
    }
    task.vector_offsets = vector_offsets_[index];
    task.count = (length - first - 1) / period_ + 1;
    task.length = std::min(block(), period_ - first);
    task.last_length = std::min(task.length, length - first - (task.count - 1) * period_);
    task.weights = task.constants + ConstantBytes();
    for (int32_t row = 0; row < group_rows_; ++row, task.weights += WeightBytes()) {
      task.rows = groups_from(row);
      if (task.rows == 0) continue;
      task.output = operands.output +
                    ((image * axis.output + first_row + row) * length + first) * output_bytes;
      kernels_->depthwise[word][static_cast<int>(arithmetic_.epilogue)](task);
    }
  }
}

void DepthwisePlan::Run(const Frame& frame, const GemmPlan::Operands& operands) const {
  split_.Run(frame, [&](int task, size_t image, int32_t strip, Range /*blocks*/) {
    RunStrip(operands, image, strip * strip_rows_, operands.scratch + task * task_scratch_);
  });
}

}  // namespace octavo::tuned
