#include "kernels/cpu/tuned/split_words.h"

#include <numeric>

#include "kernels/cpu/tuned/strategy.h"

namespace octavo::tuned {
namespace {

constexpr int32_t kToUnsigned = 32768;

bool FitsWords(const int8_t* weights, int32_t channels, int32_t depth) {
  for (int32_t c = 0; c < channels; ++c, weights += depth) {
    int32_t above = 0;
    int32_t below = 0;
    for (const int32_t weight : std::span(weights, depth)) {
      above += std::max(weight, 0);
      below -= std::min(weight, 0);
    }
    if (std::max(above, below) > INT32_MAX / UINT16_MAX) return false;
  }
  return true;
}

// Scratch is the plan's, then the bytes, then the sums.
struct SplitWordsCall {
  const Microkernels* kernels;
  Operand input;
  Operand output;
  GemmPlan plan;
  const std::byte* packed;
  const std::byte* constants;
  OutputStage stage;
  size_t rows;
  size_t depth;
  size_t channels;
  int tasks;
  bool fits_words;

  size_t sums_offset() const {
    return plan.scratch_bytes() + AlignUp(2 * rows * depth, kArenaAlignment);
  }
  size_t scratch_bytes() const { return sums_offset() + sizeof(int32_t) * 2 * rows * channels; }

  void Run(const Frame& frame) const {
    std::byte* bytes = frame.scratch + plan.scratch_bytes();
    std::byte* sums = frame.scratch + sums_offset();
    frame.ParallelFor(tasks, [&](int task) {
      for (size_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row)
        kernels->split_words(frame.Read<int16_t>(input) + row * depth, depth,
                             bytes + 2 * row * depth);
    });
    plan.Run(frame, {bytes, 0, packed, sums, frame.scratch});
    frame.ParallelFor(tasks, [&](int task) {
      const size_t first = rows * task / tasks;
      kernels->join_sums({reinterpret_cast<const int32_t*>(sums) + 2 * first * channels,
                          static_cast<int32_t>(rows * (task + 1) / tasks - first),
                          static_cast<int32_t>(channels), constants, &stage,
                          frame.Write<std::byte>(output) + sizeof(int16_t) * first * channels,
                          fits_words});
    });
  }
};

}  // namespace

bool BindSplitWords(PrepareContext& context, const Microkernels& kernels, const Layer& layer) {
  // Below these, joining the sums costs more than the smaller weights save.
  constexpr int32_t kLeastDepth = 192;
  constexpr int64_t kLeastWeights = 64 << 10;
  const NodeView& node = context.node();
  const TensorView bias = node.input(ops::kBias);
  const LayerValues values{Operand(node.input(ops::kFilter)).constant, Operand(bias).constant};
  const int32_t depth = layer.shape.depth();
  const int32_t channels = layer.shape.output_channels;
  if (!kernels.has_bytes || layer.input_type != DataType::kInt16 ||
      layer.filter.type != DataType::kInt8 || values.filter == nullptr ||
      (bias.present() && values.bias == nullptr) || depth < kLeastDepth ||
      int64_t{depth} * channels < kLeastWeights)
    return false;
  static constexpr char kKind = 0;
  std::optional<Arithmetic> wide = context.Remember(
      {&kKind}, [&] { return Arithmetic::Choose(layer, kernels, Form::kMatrix, values, true); });
  const PackKey key{&kKind, static_cast<uint64_t>(kernels.lanes)};
  if (!wide || wide->epilogue != Epilogue::kWide || !context.CanPack(key)) return false;
  wide->zero_shift = kToUnsigned;

  const int32_t rows = layer.shape.window.rows.output;
  Layer halves = layer;
  halves.input_type = DataType::kUInt8;
  halves.output_type = DataType::kInt32;
  halves.shape.window.rows.input = halves.shape.window.rows.output = 2 * rows;
  const LayerRequest request{
      .kernels = kernels, .layer = halves, .values = {values.filter}, .part = 1};
  return TryStrategy<GemmPlan>(
      context, request, [&](const GemmPlan& plan, const std::byte* packed) {
        const int lanes = kernels.lanes;
        const size_t bytes = size_t{4} * kConstantKinds * AlignUp(channels, size_t{2} * lanes);
        const auto* constants = context.Pack<std::byte>(key, bytes, [&](std::byte* to) {
          std::fill_n(to, bytes, std::byte{0});
          for (int32_t c = 0; c < channels; ++c) {
            const auto* weights =
                reinterpret_cast<const int8_t*>(values.filter) + size_t{1} * c * depth;
            wide->SetConstants(layer, values, c, std::accumulate(weights, weights + depth, 0),
                               lanes, c % lanes, to + size_t{4} * kConstantKinds * (c - c % lanes));
          }
        });
        const SplitWordsCall call{
            &kernels,
            node.input(0),
            node.output(0),
            plan,
            packed,
            constants,
            wide->stage,
            static_cast<size_t>(rows),
            static_cast<size_t>(depth),
            static_cast<size_t>(channels),
            std::min(TaskCount(int64_t{rows} * channels / 2, context.threads()), rows),
            context.Remember({&kKind, 1}, [&] {
              return FitsWords(reinterpret_cast<const int8_t*>(values.filter), channels, depth);
            })};
        context.MarkPacked(ops::kFilter);
        context.RequestScratch(call.scratch_bytes());
        context.Bind(call);
      });
}

}  // namespace octavo::tuned
