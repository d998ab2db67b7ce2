// Norms, and other work on whole rows of floats.

#include "kernels/cuda/translate.h"
#include "kernels/cuda/translate_floats.h"
#include "runtime/ops/normalize.h"
#include "runtime/ops/softmax.h"

namespace octavo::cuda {
namespace {

void SetCodes(RowPass& pass, Elements codes, const ops::RowLayout& layout) {
  pass.codes = static_cast<int8_t*>(codes.data);
  if (codes.data != nullptr) pass.scales = layout.ScalesOf(codes.data);
}

// A team grows until it holds a segment, or further while the GPU has room and each thread a quad.
void Launch(RowPass pass, Assembler& to) {
  const int busy_warps = RowPass::kResident * RowPass::kWarps / 2 * to.traits().multiprocessors;
  const auto grows = [&] {
    if (pass.warp_length() > RowPass::kWarpLength) return true;
    if (to.traits().tile) return pass.teams.shift < *to.traits().tile;
    return pass.warp_length() > 4 * kWarp && pass.teams.all_warps() < busy_warps;
  };
  while (pass.teams.warps() < RowPass::kWarps && grows()) ++pass.teams.shift;
  to.Add(pass);
}

// Adds launches for the stages before the norm and for measuring it. Gives the pass that is left.
RowPass MeasureLongRows(RowPass pass, Assembler& to) {
  if (pass.addend != nullptr || pass.activation != float32_steps::Function::kNone ||
      pass.gate != nullptr) {
    if (pass.activated == nullptr)
      pass.activated = static_cast<float*>(to.Scratch(sizeof(float) * pass.rows * pass.length));
    RowPass before = pass;
    before.norm_gains = before.gains = before.shifts = before.scaled = nullptr;
    before.codes = nullptr;
    Launch(before, to);
    pass.source = std::exchange(pass.activated, nullptr);
    pass.addend = pass.gate = nullptr;
    pass.activation = float32_steps::Function::kNone;
  }
  auto* norms = static_cast<ops::Float32LayerNorm*>(
      to.Scratch(sizeof(ops::Float32LayerNorm) * pass.rows, "norms"));
  to.Add(MeasureNorms{pass.rows, pass.length, pass.source, pass.epsilon, pass.rms, norms});
  pass.norms = norms;
  return pass;
}

void AddPass(RowPass pass, Assembler& to) {
  pass.segments = static_cast<int32_t>(DivideUp(pass.length, RowPass::kSegment));
  pass.teams = {pass.rows * pass.segments.value(), 0};
  const bool is_long = pass.segments.value() > 1;
  if (is_long && pass.norm_gains != nullptr) pass = MeasureLongRows(pass, to);
  if (is_long && pass.codes != nullptr) {
    pass.extremes = static_cast<ops::Extremes*>(
        to.Scratch(sizeof(ops::Extremes) * pass.teams.count, "extremes"));
    RowPass search = pass;
    search.activated = search.normalized = search.scaled = nullptr;
    search.codes = nullptr;
    Launch(search, to);
  }
  Launch(pass, to);
}

FloatRows ReadFloatRows(FloatRows::Kind kind, const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  return {kind, RowsOf(input), input.shape.last(), As<float>(to[input]),
          As<float>(to[node.output(0)])};
}

NormalizeCodes ReadNormalizeCodes(const NodeView& node, Assembler& to) {
  const TensorView input = node.input(0);
  return {RowsOf(input),      input.shape.last(),         to[input],
          to[node.output(0)], ops::ReadOutputCodes(node), input.zero_point()};
}

void TranslateQuantizedLayerNorm(const NodeView& node, Assembler& to) {
  NormalizeCodes norm = ReadNormalizeCodes(node, to);
  const auto floor = node.get(ops::kVarianceFloor);
  norm.gains = to.UploadMultipliers(node);
  norm.offsets = to.Upload(node.get(ops::kOffsets));
  norm.variance_floor = int64_t{floor[0]} << floor[1];
  norm.rms = node.get(ops::kRms);
  if (!norm.rms) norm.centre = 0;
  to.Add(norm);
}

}  // namespace

void TranslateLayerNorm(const NodeView& node, Assembler& to) {
  if (node.input(0).is_quantized()) return TranslateQuantizedLayerNorm(node, to);
  FloatRows norm = ReadFloatRows(FloatRows::Kind::kLayerNorm, node, to);
  norm.gains = As<float>(to[node.input(ops::kNormGain)]);
  norm.offsets = As<float>(to[node.input(ops::kNormOffset)]);
  norm.epsilon = node.get(ops::kEpsilon);
  norm.rms = node.get(ops::kRms);
  if (!node.get(kFloat32Steps)) return to.Add(norm);
  AddPass({.rows = norm.rows,
           .length = norm.length,
           .source = norm.input,
           .norm_gains = norm.gains,
           .norm_offsets = norm.offsets,
           .epsilon = norm.epsilon,
           .rms = norm.rms,
           .normalized = norm.output},
          to);
}

void TranslateL2Normalize(const NodeView& node, Assembler& to) {
  if (node.input(0).is_quantized()) return to.Add(ReadNormalizeCodes(node, to));
  to.Add(ReadFloatRows(FloatRows::Kind::kL2Normalize, node, to));
}

void TranslateFloatSoftmax(const NodeView& node, Assembler& to) {
  if (&node.op() == &ops::kLogSoftmax)
    return to.Add(ReadFloatRows(FloatRows::Kind::kLogSoftmax, node, to));
  FloatRows softmax = ReadFloatRows(FloatRows::Kind::kSoftmax, node, to);
  softmax.beta = node.get(ops::kBeta);
  to.Add(softmax);
}

void TranslateQuantizeRows(const NodeView& node, Assembler& to) {
  const ops::RowLayout layout(node.output(0));
  RowPass pass{layout.rows, layout.length, As<float>(to[node.input(0)])};
  SetCodes(pass, to[node.output(0)], layout);
  AddPass(pass, to);
}

void TranslateRowGroup(const RowGroup& group, Assembler& to) {
  RowPass pass{.rows = group.rows,
               .length = group.length,
               .source = As<float>(to[group.source]),
               .addend = As<float>(to[group.addend]),
               .addend_rows = group.addend_rows,
               .addend_clamp = group.addend_clamp,
               .activation = group.activation,
               .gate = As<float>(to[group.gate]),
               .activated = As<float>(to[group.activated]),
               .norm_gains = As<float>(to[group.norm_gains]),
               .norm_offsets = As<float>(to[group.norm_offsets]),
               .epsilon = group.epsilon,
               .rms = group.rms,
               .normalized = As<float>(to[group.normalized]),
               .gains = As<float>(to[group.gains]),
               .shifts = As<float>(to[group.shifts]),
               .scaled = As<float>(to[group.scaled])};
  SetCodes(pass, to[group.codes], group.layout);
  AddPass(pass, to);
}

}  // namespace octavo::cuda
