#include "kernels/cpu/tuned/row_plan.h"

#include <algorithm>

namespace octavo::tuned {

RowPlan::RowPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic)
    : kernels_(&kernels),
      task_{layer.shape.input_channels / 4, layer.shape.output_channels, arithmetic.flip,
            arithmetic.stage},
      layer_(layer),
      arithmetic_(arithmetic) {}

std::optional<RowPlan> RowPlan::Make(PrepareContext& context, const Microkernels& kernels,
                                     const Layer& layer, const Arithmetic& arithmetic) {
  const ops::Convolution& shape = layer.shape;
  const auto is_point = [](const ops::WindowAxis& axis) {
    return axis.input == 1 && axis.output == 1 && axis.taps == 1 && axis.padding == 0;
  };
  if (arithmetic.word != Word::kBytes || arithmetic.finish != Finish::kNarrow ||
      arithmetic.pixel_terms || shape.batch != 1 || shape.groups != 1 ||
      !is_point(shape.window.rows) || !is_point(shape.window.columns) ||
      shape.input_channels % 4 != 0) {
    return {};
  }
  const RowPlan plan(kernels, layer, arithmetic);
  const auto vectors = static_cast<int64_t>(plan.packed_bytes() / (size_t{4} * kernels.lanes));
  if (TaskCount(vectors, context.threads()) > 1) return {};
  return plan;
}

size_t RowPlan::BlockBytes(int vectors) const {
  return size_t{4} * kernels_->lanes * vectors *
         (size_t{1} * RowConstantCount(task_.stage.general) + task_.words);
}

size_t RowPlan::packed_bytes() const {
  // Pack builds each vector's constants, and each channel's weights, at the end.
  return AlignUp(BlockBytes(1) * DivideUp(task_.channels, kernels_->lanes) +
                     size_t{4} * (kernels_->lanes * kConstantKinds + task_.words),
                 kArenaAlignment);
}

void RowPlan::Pack(const LayerValues& values, std::byte* packed) const {
  const int lanes = kernels_->lanes;
  const size_t vector_bytes = size_t{4} * lanes;
  const size_t constant_bytes = vector_bytes * RowConstantCount(task_.stage.general);
  std::byte* constants = packed + BlockBytes(1) * DivideUp(task_.channels, lanes);
  std::byte* row = constants + vector_bytes * kConstantKinds;
  std::fill_n(packed, packed_bytes(), std::byte{0});
  for (int32_t first = 0; first < task_.channels;) {
    const int vectors = task_.channels - first >= 4 * lanes ? 4 : 1;
    const int count = std::min(vectors * lanes, task_.channels - first);
    std::byte* weights = packed + vectors * constant_bytes;
    for (int i = 0; i < count; ++i) {
      const int32_t channel = first + i;
      const int32_t sum =
          arithmetic_.CopyWeights(layer_, values, channel, channel * layer_.filter.output_step,
                                  layer_.filter.input_step, 4 * task_.words, row);
      for (size_t word = 0; word < static_cast<size_t>(task_.words); ++word)
        std::copy_n(row + 4 * word, 4, weights + word * vectors * vector_bytes + size_t{4} * i);
      arithmetic_.SetConstants(layer_, values, channel, sum, lanes, i % lanes, constants);
      if ((i + 1) % lanes == 0 || i + 1 == count)
        std::copy_n(constants, constant_bytes, packed + i / lanes * constant_bytes);
    }
    packed += BlockBytes(vectors);
    first += count;
  }
}

}  // namespace octavo::tuned
