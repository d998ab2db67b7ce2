#include "kernels/cpu/tuned/row_plan.h"

#include <algorithm>

#include "kernels/cpu/tuned/interleave.h"
#include "kernels/cpu/tuned/nibbles.h"

namespace octavo::tuned {
namespace {

// Small beside any L2, and large beside the cost of a call.
constexpr size_t kPieceBytes = 64 << 10;

}  // namespace

RowPlan::RowPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic)
    : kernels_(&kernels),
      task_{layer.shape.input_channels, layer.shape.output_channels,
            arithmetic.epilogue,        arithmetic.flip,
            arithmetic.stage,           layer.keeps_nibbles()},
      layer_(layer),
      arithmetic_(arithmetic) {}

bool RowPlan::Suits(const Microkernels& kernels, const Layer& layer) {
  const ops::Convolution& shape = layer.shape;
  const auto is_point = [](const ops::WindowAxis& axis) {
    return axis.input == 1 && axis.output == 1 && axis.taps == 1 && axis.padding == 0;
  };
  return kernels.row != nullptr && shape.batch == 1 && shape.groups == 1 &&
         is_point(shape.window.rows) && is_point(shape.window.columns);
}

std::optional<RowPlan> RowPlan::LayOut(const Microkernels& kernels, const Layer& layer,
                                       const Arithmetic& arithmetic, int /*variant*/) {
  if (arithmetic.word != Word::kBytes || arithmetic.scalar_epilogue || arithmetic.pixel_terms)
    return {};
  return RowPlan(kernels, layer, arithmetic);
}

bool RowPlan::Schedule(PrepareContext& context) {
  const auto vectors = static_cast<int64_t>(packed_bytes() / (size_t{4} * kernels_->lanes));
  tasks_ = TaskCount(vectors, context.threads());
  piece_blocks_ = static_cast<int32_t>(kPieceBytes / BlockBytes(4)) + 1;
  return true;
}

size_t RowPlan::BlockBytes(int vectors) const {
  return size_t{4} * kernels_->lanes * vectors *
         (RowConstantCount(task_.epilogue, task_.stage.general) + packed_words());
}

size_t RowPlan::packed_bytes() const {
  // Pack builds each vector's constants and weights at the end.
  return AlignUp(BlockBytes(1) * DivideUp(task_.channels, kernels_->lanes) +
                     size_t{4} * kernels_->lanes * (kConstantKinds + words()),
                 kArenaAlignment);
}

void RowPlan::Pack(const LayerValues& values, std::byte* packed) const {
  const int lanes = kernels_->lanes;
  const size_t vector_bytes = size_t{4} * lanes;
  const size_t constant_bytes =
      vector_bytes * RowConstantCount(task_.epilogue, task_.stage.general);
  const size_t row_bytes = 4 * words();
  std::byte* constants = packed + BlockBytes(1) * DivideUp(task_.channels, lanes);
  std::byte* rows = constants + vector_bytes * kConstantKinds;
  for (int32_t first = 0; first < task_.channels;) {
    const int vectors = task_.channels - first >= 4 * lanes ? 4 : 1;
    for (int vector = 0; vector < vectors; ++vector, first += lanes) {
      std::fill(constants, rows + row_bytes * lanes, std::byte{0});
      for (int lane = 0; lane < std::min(lanes, task_.channels - first); ++lane) {
        const int32_t channel = first + lane;
        const auto [own, start] = layer_.FilterOf(values, channel);
        const int32_t sum =
            arithmetic_.CopyWeights(layer_, own, channel, start, layer_.filter.input_step,
                                    task_.bytes, rows + row_bytes * lane);
        arithmetic_.SetConstants(layer_, values, channel, sum, lanes, lane, constants);
      }
      for (int lane = 0; task_.nibbles && lane < lanes; ++lane)
        ToNibbles<int8_t>(rows + row_bytes * lane, words());
      std::copy_n(constants, constant_bytes, packed + vector * constant_bytes);
      Interleave<4>(rows, row_bytes, lanes,
                    packed + vectors * constant_bytes + vector * vector_bytes,
                    vectors * vector_bytes, packed_words());
    }
    packed += BlockBytes(vectors);
  }
}

void RowPlan::RunPieces(const Frame& frame, const GemmPlan::Operands& operands,
                        bool backwards) const {
  const int32_t block_channels = 4 * kernels_->lanes;
  const auto blocks = static_cast<int32_t>(DivideUp(task_.channels, block_channels));
  const auto run = [&](Range own) {
    RowTask task = task_;
    Conversion unused;
    arithmetic_.Apply(operands.zero_point, unused, task.stage);
    for (int32_t end = own.end; end > own.first;) {
      const int32_t first = backwards ? std::max(end - piece_blocks_, own.first) : own.first;
      task.channels = std::min(end * block_channels, task_.channels) - first * block_channels;
      kernels_->row(
          task, operands.input, operands.packed + first * BlockBytes(4),
          operands.output + size_t{1} * first * block_channels * OutputBytes(task.epilogue));
      end = first;
    }
  };
  if (tasks_ == 1) return run({0, blocks});
  frame.ParallelFor(tasks_, [&](int task) { run(ShareOf(blocks, task, tasks_)); });
}

}  // namespace octavo::tuned
