#include "kernels/cpu/tuned/gemm_plan.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/cpu/tuned/interleave.h"
#include "kernels/cpu/tuned/nibbles.h"

namespace octavo::tuned {
namespace {

// A window of up to this many words is walked by a list of offsets, not by segments.
constexpr int64_t kMaxListedWords = 192;
// A half block costs a whole epilogue, so it needs this depth in words to gain anything.
constexpr int kMinHalfBlockWords = 2 * kEpilogueCost;
// One vector of channels needs a load for each product. From this depth on, halving the loads gains
// more than adding up the pairs costs. On a Zen 5 that is 9% at 36 words, and 16% at 72.
constexpr int kMinPairedWords = 24;
// This many pixels are whole tiles for the vector microkernels.
constexpr int kTileRowsMultiple = 24;

// Smaller weights are likely to be in L2 from the last run, and shorter tiles are mostly epilogue.
constexpr size_t kLeastStreamedBytes = 96 << 10;
constexpr int32_t kLeastStreamedWords = 32;

// Writes `count` offsets, and gives their end.
int32_t* WriteSteps(int32_t* to, int32_t count, size_t first, size_t step) {
  auto next = static_cast<uint32_t>(first);
  for (int32_t i = 0; i < count; ++i, next += static_cast<uint32_t>(step))
    to[i] = static_cast<int32_t>(next);
  return to + count;
}

int InputBytes(const Layer& layer) { return ElementBits(layer.input_type) / 8; }

}  // namespace

int32_t GemmPlan::RunWords(int32_t fold) const {
  const ops::Convolution& shape = layer_.shape;
  const int64_t pixels =
      whole_rows_ ? shape.window.columns.taps + int64_t{fold - 1} * shape.window.columns.stride : 1;
  const int64_t words = DivideUp(pixels * shape.group_inputs(), ValuesPerWord(arithmetic_.word));
  const int unit = arithmetic_.word == Word::kBytes ? kernels_->preferred_words : 0;
  return SaturateToInt32(unit > 0 && 2 * words > unit ? DivideUp(words, unit) * unit : words);
}

bool GemmPlan::HasHalves(int32_t fold) const {
  return kernels_->paired_gemm[0] != nullptr && !nibbles_ && arithmetic_.word == Word::kBytes &&
         arithmetic_.epilogue == Epilogue::kNarrow && RunWords(fold) % 2 == 0 &&
         int64_t{runs_} * RunWords(fold) >= kMinHalfBlockWords;
}

void GemmPlan::ChooseGeometry(int32_t max_fold) {
  const ops::Convolution& shape = layer_.shape;
  const auto& [rows, columns] = shape.window;
  const bool pointwise = rows.is_identity() && columns.is_identity() && layer_.row_spread == 1 &&
                         layer_.column_spread == 1 && !layer_.scattered;
  line_ = pointwise ? shape.batch * rows.output * columns.output : columns.output;
  whole_rows_ = shape.groups == 1 && (columns.dilation == 1 || columns.taps == 1);
  runs_ = whole_rows_ ? rows.taps : shape.taps();

  const auto cost = [&](int32_t fold) {
    const int64_t halves = DivideUp(int64_t{2} * fold * shape.output_channels, kernels_->lanes);
    const int64_t words = int64_t{runs_} * RunWords(fold);
    const int64_t saved = halves % 2 == 1 && HasHalves(fold) ? words / 2 - 2 : 0;
    return (DivideUp(halves, 2) * (words + kEpilogueCost) - saved) * 8 / fold;
  };
  // Zero weights would turn an infinite float into a NaN in the pixel beside it.
  const bool may_fold = whole_rows_ && !layer_.is_float() && !layer_.scattered &&
                        shape.output_channels % kernels_->lanes != 0;
  for (int32_t fold = 2; may_fold && fold <= max_fold; fold *= 2) {
    if (cost(fold) * 10 < cost(fold_) * 9) fold_ = fold;
  }
  run_words_ = RunWords(fold_);

  staging_.pixel_bytes = shape.input_channels * InputBytes(layer_);
  staging_.widen = arithmetic_.staged_bytes() > InputBytes(layer_);
  if (pointwise) {  // One tall image, so that strips need not end with the rows.
    split_.images = row_pixels_ = pixel_step_ = 1;
    rows_ = {.input = line_ / fold_, .output = line_ / fold_};
    staging_.width = staging_.pixels = fold_;
  } else {
    split_.images = shape.batch;
    rows_ = rows;
    row_pixels_ = line_ / fold_;
    pixel_step_ = row_pixels_ > 1 ? columns.stride * fold_ : 0;
    staging_.width = columns.input;
    staging_.left = columns.padding;
    staging_.pixels = (columns.output - 1) * columns.stride + columns.span();
    staging_.row_spread = layer_.row_spread;
    staging_.column_spread = layer_.column_spread;
  }
  staging_.height = rows_.input;
  direct_ = pointwise && shape.groups == 1 && !staging_.widen && arithmetic_.flip == 0 &&
            size_t{4} * run_words_ == staging_.pitch();
  // Widening a block costs about as much as using it on a pixel, and each task needs room for it.
  nibbles_ = layer_.keeps_nibbles() && WeightBytes(1) <= 8 * kMaxWidenedBytes;
  widens_late_ =
      !nibbles_ && kernels_->widen != nullptr && arithmetic_.word == Word::kPairs &&
      layer_.has_centred_filter() &&
      (layer_.open_axes != 0 || int64_t{rows_.output} * row_pixels_ >= kTileRowsMultiple) &&
      ForEachRun([](const Block&, int32_t, size_t) {}) + WeightBytes(1) > kMaxWidenedBytes &&
      WeightBytes(1) <= 8 * kMaxWidenedBytes;
}

// Strips that fit L1 suit small weights. Large ones come from further away, and must
// then serve many pixels each time.
bool GemmPlan::ChooseStrips(int threads) {
  constexpr int64_t kSmallStrip = 16 << 10;
  constexpr int64_t kLargeStrip = 320 << 10;
  constexpr int64_t kPixelsPerPass = 384;
  constexpr int64_t kMinPixels = 2 * kTileRowsMultiple;
  constexpr int64_t kMaxPixels = 2048;
  const auto pitch = static_cast<int64_t>(std::min<size_t>(staging_.pitch(), kLargestStrip));
  const int64_t step = pitch * rows_.stride;
  const size_t growth = nibbles_ ? words_together() : 4 / packed_word_bytes();
  const auto weights = static_cast<int64_t>(packed_bytes() * growth);
  const int64_t channels = int64_t{fold_} * layer_.shape.output_channels;
  const int64_t pixels = int64_t{split_.images} * rows_.output * row_pixels_;
  split_.tasks = TaskCount(
      pixels * DivideUp(channels, kernels_->lanes) * (int64_t{runs_} * run_words_ + kEpilogueCost),
      threads);
  split_.by_blocks = split_.blocks >= split_.tasks &&
                     (weights > 3 * pixels * (fold_ * staging_.pixel_bytes + channels) ||
                      split_.images * rows_.output < 2 * split_.tasks);

  int64_t wanted = kSmallStrip / step;
  // Blocks of channels take turns on the output rows too, so those should stay near.
  if (split_.blocks > 1)
    wanted = std::min(
        wanted, 4 * kSmallStrip / (channels * row_pixels_ * OutputBytes(arithmetic_.epilogue)));
  wanted = std::max(
      wanted,
      std::min(DivideUp(weights > 8 * kSmallStrip ? kPixelsPerPass : kMinPixels, row_pixels_),
               kLargeStrip / step));
  wanted = std::clamp<int64_t>(std::min(wanted, kMaxPixels / row_pixels_), 1, rows_.output);
  int64_t strips = DivideUp(rows_.output, wanted);
  if (!split_.by_blocks && split_.images % split_.tasks != 0)
    strips = DivideUp(strips, split_.tasks) * split_.tasks;
  int64_t strip_rows = DivideUp(rows_.output, strips);
  if (row_pixels_ == 1 && strip_rows > kMinPixels)
    strip_rows = DivideUp(strip_rows, kTileRowsMultiple) * kTileRowsMultiple;
  strip_rows_ = static_cast<int32_t>(std::min<int64_t>(strip_rows, rows_.output));
  split_.strips = static_cast<int32_t>(DivideUp(rows_.output, strip_rows_));
  split_.DropIdleTasks();

  const int64_t staged = pitch * (int64_t{strip_rows_ - 1} * rows_.stride + rows_.span());
  if (staged >= kLargestStrip) return false;
  staged_bytes_ = direct_ ? 0 : AlignUp(staged + kStagingSlack, kArenaAlignment);
  const size_t words = (arithmetic_.pixel_terms ? kernels_->lanes : 0) +
                       (arithmetic_.scalar_epilogue ? channels : 0);
  widened_offset_ =
      staged_bytes_ +
      AlignUp(4 * words * (size_t{1} * strip_rows_ * row_pixels_ + kMaxTileRows), kArenaAlignment);
  task_scratch_ = widened_offset_;
  if (widens_late_ || nibbles_)
    task_scratch_ += BlockBytes(kernels_->max_vectors, arithmetic_.epilogue);
  if (nibbles_) task_scratch_ += 4 * words_together() * kernels_->lanes * kernels_->max_vectors;
  return true;
}

template <typename Visit>
void GemmPlan::ForEachSegment(const Visit& visit) const {
  const ops::WindowAxis& columns = layer_.shape.window.columns;
  const int32_t limit =
      arithmetic_.epilogue == Epilogue::kWide ? kWideProductsPerSpill / 2 : INT32_MAX;
  int32_t held = 0;
  for (int32_t run = 0; run < runs_; ++run) {
    const size_t row = whole_rows_ ? run : run / columns.taps;
    const size_t column = whole_rows_ ? 0 : run % columns.taps;
    const size_t offset = row * rows_.dilation * staging_.pitch() +
                          column * columns.dilation * staging_.staged_pixel_bytes();
    for (int32_t done = 0; done < run_words_;) {
      const int32_t words = std::min(run_words_ - done, limit - held);
      held = (held + words) % limit;
      visit(Segment{static_cast<int32_t>(offset) + 4 * done, words, held == 0});
      done += words;
    }
  }
}

size_t GemmPlan::NibbleWords() const {
  return DivideUp(int64_t{runs_} * run_words_, static_cast<int64_t>(words_together()));
}

size_t GemmPlan::ConstantBytes(int vectors, Epilogue epilogue) const {
  return size_t{4} * kernels_->lanes * vectors * ConstantCount(epilogue);
}

size_t GemmPlan::WeightBytes(int vectors) const {
  return size_t{4} * kernels_->lanes * vectors * runs_ * run_words_;
}

size_t GemmPlan::BlockBytes(int vectors, Epilogue epilogue) const {
  return AlignUp(ConstantBytes(vectors, epilogue) + WeightBytes(vectors), kArenaAlignment);
}

size_t GemmPlan::PackedBlockBytes(int vectors, int halves) const {
  size_t weights = halves > 0 ? WeightBytes(halves) / 2 : WeightBytes(vectors);
  if (widens_late_) weights /= 2;
  if (nibbles_) weights = 4 * NibbleWords() * kernels_->lanes * vectors;
  return AlignUp(ConstantBytes(vectors, arithmetic_.epilogue) + weights, kArenaAlignment);
}

// The block that starts the last `left` channels of a group, apart from its place.
GemmPlan::Block GemmPlan::WidestBlock(int32_t left) const {
  const int32_t lanes = kernels_->lanes;
  const bool pairs = HasHalves(fold_) && int64_t{runs_} * run_words_ >= kMinPairedWords;
  const auto halves = static_cast<int32_t>(DivideUp(left, lanes / 2));
  if ((halves == 1 && HasHalves(fold_)) || (halves <= 3 && pairs))
    return {.channels = left, .vectors = (halves + 1) / 2, .halves = halves};
  const auto needed = static_cast<uint32_t>(HasHalves(fold_) ? halves / 2 : (halves + 1) / 2);
  const int32_t vectors =
      std::min(static_cast<int32_t>(std::bit_floor(needed)), kernels_->max_vectors);
  return {.channels = std::min(left, vectors * lanes), .vectors = vectors};
}

// Visits each run of equal blocks of a group, as its first block, their number and the size of one.
// Gives the size of all packed blocks. The weights for the pixel terms come first.
template <typename Visit>
size_t GemmPlan::ForEachRun(const Visit& visit) const {
  const ops::Convolution& shape = layer_.shape;
  const int32_t channels = fold_ * shape.group_outputs();
  size_t offset = arithmetic_.pixel_terms ? BlockBytes(1, Epilogue::kSums) : 0;
  for (int32_t group = 0; group < shape.groups; ++group) {
    for (int32_t done = 0; done < channels;) {
      Block block = WidestBlock(channels - done);
      block.first_channel = group * channels + done;
      block.input_offset = group * shape.group_inputs() * arithmetic_.staged_bytes();
      block.packed_offset = offset;
      const int32_t count =
          block.vectors == kernels_->max_vectors ? (channels - done) / block.channels : 1;
      const size_t bytes = PackedBlockBytes(block.vectors, block.halves);
      visit(block, count, bytes);
      offset += count * bytes;
      done += count * block.channels;
    }
  }
  return offset;
}

template <typename Visit>
void GemmPlan::ForEachBlock(const Visit& visit) const {
  ForEachRun([&](Block block, int32_t count, size_t bytes) {
    for (; count > 0; --count, block.first_channel += block.channels, block.packed_offset += bytes)
      visit(block);
  });
}

size_t GemmPlan::packed_bytes() const {
  // Pack builds each channel's weights at the end.
  return blocks_bytes_ + AlignUp(size_t{4} * runs_ * run_words_ * kernels_->lanes, kArenaAlignment);
}

std::optional<GemmPlan> GemmPlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                         const Arithmetic& arithmetic, int variant) {
  GemmPlan plan(kernels, layer, arithmetic);
  plan.ChooseGeometry(8 >> variant);
  const auto count = [&](const Block&, int32_t blocks, size_t) { plan.split_.blocks += blocks; };
  plan.blocks_bytes_ = plan.ForEachRun(count);
  if (plan.blocks_bytes_ > 4 * kLargestStrip) return {};
  return plan;
}

bool GemmPlan::Schedule(PrepareContext& context) {
  if (line_ % fold_ != 0 || !ChooseStrips(context.threads())) return false;
  ForEachSegment([&](const Segment&) { ++segment_count_; });
  arithmetic_.stage.spills = int64_t{2} * runs_ * run_words_ > kWideProductsPerSpill;
  const int32_t pixels = strip_rows_ * row_pixels_;
  auto* blocks = context.Allocate<Block>(split_.blocks);
  auto* segments = context.Allocate<Segment>(segment_count_);
  const int64_t words = int64_t{runs_} * run_words_;
  const bool shallow = arithmetic_.stage.plain && words <= kMaxListedWords;
  auto* word_offsets = context.Allocate<int32_t>(shallow ? words : 0);
  auto* offsets = context.Allocate<int32_t>(pixels + kMaxTileRows);
  if (offsets == nullptr) return true;
  blocks_ = blocks;
  segments_ = segments;
  pixel_offsets_ = offsets;
  ForEachBlock([&](const Block& block) { *blocks++ = block; });
  if (shallow) word_offsets_ = {word_offsets, word_offsets + words};
  ForEachSegment([&](const Segment& segment) {
    *segments++ = segment;
    if (shallow) word_offsets = WriteSteps(word_offsets, segment.words, segment.offset, 4);
  });
  const size_t row_step = rows_.stride * staging_.pitch();
  const size_t pixel_step = pixel_step_ * staging_.staged_pixel_bytes();
  if (row_pixels_ == 1) offsets = WriteSteps(offsets, strip_rows_, 0, row_step);
  for (int32_t row = 0; row_pixels_ > 1 && row < strip_rows_; ++row)
    offsets = WriteSteps(offsets, row_pixels_, row * row_step, pixel_step);
  std::fill_n(offsets, kMaxTileRows, 0);
  return true;
}

// Writes the channel's constants into its block, and its weights in the window's order to `row`.
void GemmPlan::PackChannel(const LayerValues& values, const Block& block, int32_t index,
                           std::byte* packed, std::byte* row) const {
  const ops::Convolution& shape = layer_.shape;
  const FilterLayout& filter = layer_.filter;
  const int32_t channel = (block.first_channel + index) % shape.output_channels;
  const size_t pixel = (block.first_channel + index) / shape.output_channels;
  const int32_t depth = shape.group_inputs();
  const size_t word_bytes = packed_word_bytes();
  const size_t tap_bytes = depth * word_bytes / ValuesPerWord(arithmetic_.word);
  // Taps that follow each other in the filter too are copied as one.
  const int32_t together = whole_rows_ && filter.column_step == depth * filter.input_step
                               ? shape.window.columns.taps
                               : 1;
  const auto [own, start] = layer_.FilterOf(values, channel);
  int32_t sum = 0;
  for (int32_t y = 0; y < shape.window.rows.taps; ++y) {
    for (int32_t x = 0; x < shape.window.columns.taps; x += together) {
      const size_t place =
          whole_rows_
              ? word_bytes * y * run_words_ + (pixel * shape.window.columns.stride + x) * tap_bytes
              : word_bytes * (y * shape.window.columns.taps + x) * run_words_;
      const int32_t first = start + y * filter.row_step + x * filter.column_step;
      if (widens_late_) {
        layer_.CopyBytes(own, first, filter.input_step, together * depth, row + place);
      } else {
        sum += arithmetic_.CopyWeights(layer_, own, channel, first, filter.input_step,
                                       together * depth, row + place);
      }
    }
  }
  const int lanes = kernels_->lanes;
  arithmetic_.SetConstants(
      layer_, values, channel, sum, lanes, index % lanes,
      packed + size_t{4} * lanes * ConstantCount(arithmetic_.epilogue) * (index / lanes));
}

void GemmPlan::Pack(const LayerValues& values, std::byte* packed) const {
  const size_t lanes = kernels_->lanes;
  const size_t word_bytes = packed_word_bytes();
  const size_t row_bytes = word_bytes * runs_ * run_words_;
  const auto zero = static_cast<std::byte>(arithmetic_.PackedZero(layer_, values));
  if (arithmetic_.pixel_terms) std::fill_n(packed, BlockBytes(1, Epilogue::kSums), zero);
  std::byte* rows = packed + blocks_bytes_;
  ForEachBlock([&](const Block& block) {
    std::byte* constants = packed + block.packed_offset;
    const size_t constant_bytes = ConstantBytes(block.vectors, arithmetic_.epilogue);
    std::fill_n(constants, constant_bytes, std::byte{0});
    for (size_t vector = 0; vector < static_cast<size_t>(block.vectors); ++vector) {
      std::fill_n(rows, row_bytes * lanes, zero);
      for (size_t index = vector * lanes;
           index < std::min<size_t>((vector + 1) * lanes, block.channels); ++index) {
        PackChannel(values, block, static_cast<int32_t>(index), constants,
                    rows + row_bytes * (index % lanes));
      }
      std::byte* to = constants + constant_bytes + word_bytes * lanes * vector;
      if (block.halves > 0) {
        for (size_t half = 0; half < std::min<size_t>(2, block.halves - 2 * vector); ++half) {
          Interleave<8>(rows + half * (lanes / 2) * row_bytes, row_bytes, lanes / 2,
                        to + (vector + half) * 4 * lanes, 4 * lanes * block.halves);
        }
      } else if (nibbles_) {
        const auto shrink = words_together() == 2 ? ToNibbles<int8_t> : ToNibbles<int16_t>;
        for (size_t lane = 0; lane < lanes; ++lane) shrink(rows + lane * row_bytes, row_bytes / 4);
        Interleave<4>(rows, row_bytes, lanes, to, 4 * lanes * block.vectors, NibbleWords());
      } else if (widens_late_) {
        Interleave<2>(rows, row_bytes, lanes, to, 2 * lanes * block.vectors);
      } else {
        Interleave<4>(rows, row_bytes, lanes, to, 4 * lanes * block.vectors);
      }
    }
  });
}

// Gives the block as the microkernels read it, which may be a copy at `to`.
const std::byte* GemmPlan::Widen(const std::byte* packed, const Block& block, std::byte* to) const {
  const std::byte* from = packed + block.packed_offset;
  if (!widens_late_ && !nibbles_) return from;
  const size_t constant_bytes = ConstantBytes(block.vectors, arithmetic_.epilogue);
  std::memcpy(to, from, constant_bytes);
  from += constant_bytes;
  if (nibbles_) {
    kernels_->expand(arithmetic_.word, from, NibbleWords(), block.vectors, to + constant_bytes);
  } else {
    kernels_->widen(from, WeightBytes(block.vectors) / 2, to + constant_bytes);
  }
  return to;
}

// After the last block that is the first again, which the next strip starts with.
std::span<const std::byte> GemmPlan::NextBlock(const std::byte* packed, const Block& block) const {
  if (blocks_bytes_ < kLeastStreamedBytes || run_words_ < kLeastStreamedWords) return {};
  const Block& next = &block + 1 == blocks_ + split_.blocks ? *blocks_ : (&block)[1];
  return {packed + next.packed_offset, PackedBlockBytes(next.vectors, next.halves)};
}

// A microkernel steps evenly from pixel to pixel, so it takes one row at a time, or one column.
void GemmPlan::RunScattered(Microkernels::Gemm gemm, GemmTask task, size_t image,
                            int32_t first_row) const {
  const OutputLayout& layout = *layer_.scattered;
  const size_t bytes = OutputBytes(arithmetic_.epilogue);
  task.output +=
      bytes * (layout.first + image * layout.image_step + size_t{1} * first_row * layout.row_step);
  task.output_stride = bytes * (row_pixels_ == 1 ? layout.row_step : layout.column_step);
  if (row_pixels_ == 1) return gemm(task);
  for (int32_t left = std::exchange(task.pixels, row_pixels_); left > 0; left -= row_pixels_) {
    gemm(task);
    task.pixel_offsets += row_pixels_;
    if (task.pixel_terms != nullptr) task.pixel_terms += ptrdiff_t{row_pixels_} * kernels_->lanes;
    task.output += bytes * layout.row_step;
  }
}

void GemmPlan::RunStrip(const Frame& frame, const Operands& operands, size_t image,
                        int32_t first_row, Range blocks, std::byte* scratch) const {
  const int32_t rows = std::min(strip_rows_, rows_.output - first_row);
  const size_t image_bytes = size_t{1} * staging_.height * staging_.width * staging_.pixel_bytes;
  const size_t channels = size_t{1} * fold_ * layer_.shape.output_channels;
  const size_t first_output =
      layer_.scattered ? 0 : (image * rows_.output + first_row) * row_pixels_ * channels;
  const size_t output_bytes = OutputBytes(arithmetic_.epilogue);
  Staging staging = staging_;
  OutputStage stage;
  arithmetic_.Apply(operands.zero_point, staging, stage);
  if (!direct_) {
    kernels_->stage(staging, operands.input + image * image_bytes,
                    operands.input + split_.images * image_bytes, rows_.Position(first_row, 0),
                    (rows - 1) * rows_.stride + rows_.span(), scratch);
  }
  const std::byte* input = direct_ ? operands.input + first_row * staging_.pitch() : scratch;
  const int32_t pixels = rows * row_pixels_;
  auto* terms = reinterpret_cast<int32_t*>(scratch + staged_bytes_);
  int32_t* sums = terms + (arithmetic_.pixel_terms ? (pixels + kMaxTileRows) * kernels_->lanes : 0);
  std::byte* output = arithmetic_.scalar_epilogue ? reinterpret_cast<std::byte*>(sums)
                                                  : operands.output + first_output * output_bytes;
  const auto& kernels = kernels_->gemm[static_cast<int>(arithmetic_.word)];
  int32_t terms_offset = -1;
  for (const Block& block : std::span(blocks_ + blocks.first, blocks_ + blocks.end)) {
    if (arithmetic_.pixel_terms &&
        std::exchange(terms_offset, block.input_offset) != block.input_offset) {
      static constexpr OutputStage kFromZero{.start_factor = 0};
      kernels[static_cast<int>(Epilogue::kSums)][0](
          {input + block.input_offset, pixel_offsets_, pixels, segments_, segment_count_,
           operands.packed, nullptr, reinterpret_cast<std::byte*>(terms),
           size_t{4} * kernels_->lanes, kernels_->lanes, &kFromZero});
    }
    const Microkernels::Gemm gemm =
        block.halves > 0 ? kernels_->paired_gemm[block.halves - 1]
                         : kernels[static_cast<int>(arithmetic_.epilogue)][block.vectors / 2];
    GemmTask task{input + block.input_offset,
                  pixel_offsets_,
                  pixels,
                  segments_,
                  segment_count_,
                  Widen(operands.packed, block, scratch + widened_offset_),
                  arithmetic_.pixel_terms ? terms : nullptr,
                  output + block.first_channel * output_bytes,
                  channels * output_bytes,
                  block.channels,
                  &stage,
                  word_offsets_,
                  NextBlock(operands.packed, block)};
    if (layer_.scattered) {
      RunScattered(gemm, task, image, first_row);
    } else {
      gemm(task);
    }
    for (int32_t c = block.first_channel;
         arithmetic_.scalar_epilogue && c < block.first_channel + block.channels; ++c) {
      const auto channel = operands.epilogue->ForChannel(frame, c % layer_.shape.output_channels);
      for (size_t at = c; at < pixels * channels; at += channels)
        channel.Store(operands.first_output + first_output + at, sums[at]);
    }
  }
}

void GemmPlan::Run(const Frame& frame, const Operands& operands) const {
  split_.Run(frame, [&](int task, size_t image, int32_t strip, Range blocks) {
    RunStrip(frame, operands, image, strip * strip_rows_, blocks,
             operands.scratch + task * task_scratch_);
  });
}

}  // namespace octavo::tuned
