#include "kernels/cpu/tuned/gate_product.h"

#include <algorithm>

namespace octavo::tuned {
namespace {

using Part = GateProduct::Part;

int32_t BiasOf(const Part& part, int32_t row) {
  return part.bias.present() ? part.bias.values<int32_t>()[row] : 0;
}

// Whether every rescaled sum fits the vector arithmetic, with room to add another.
bool Fits(const Part& part, const ops::Multipliers& multipliers, bool wide) {
  const int64_t reach = int64_t{part.matrix.shape[1]} * 128 * (wide ? 32768 : 255);
  for (int32_t row = 0; row < part.matrix.shape[0]; ++row) {
    const Multiplier multiplier = multipliers[part.first_multiplier + row];
    const int64_t largest = reach + std::abs(int64_t{BiasOf(part, row)});
    if (multiplier.fraction < 0) return false;
    if (wide ? multiplier.shift >= 0 || largest >= int64_t{1} << std::min(30 - multiplier.shift, 47)
             : largest > (INT32_MAX - 65536) >> std::min(std::max(multiplier.shift, 0) + 1, 31)) {
      return false;
    }
  }
  return true;
}

// The fastest plan that takes the layer. For int16 data, Fits has vouched for the wide epilogue,
// whose constants are not gathered yet.
std::optional<GateProduct::Plan> ChoosePlan(PrepareContext& context, const Microkernels& kernels,
                                            const Layer& layer) {
  if (layer.input_type == DataType::kInt16) {
    return GemmPlan::Make(context, kernels, layer,
                          {.word = Word::kPairs,
                           .epilogue = Epilogue::kWide,
                           .stage = {.min = INT16_MIN, .max = INT16_MAX}});
  }
  const auto for_row = Arithmetic::Choose(layer, kernels, Form::kRow, {}, true);
  if (RowPlan::Suits(kernels, layer) && for_row) {
    if (const auto plan = RowPlan::Make(context, kernels, layer, *for_row)) return plan;
  }
  const auto for_matrix = Arithmetic::Choose(layer, kernels, Form::kMatrix, {}, true);
  if (!for_matrix) return {};
  return GemmPlan::Make(context, kernels, layer, *for_matrix);
}

}  // namespace

std::optional<GateProduct> GateProduct::Make(PrepareContext& context, const Microkernels& kernels,
                                             std::span<const Part> parts, DataType data,
                                             int32_t zero_point, int32_t rows) {
  const TensorView& first = parts[0].matrix;
  const ops::Multipliers multipliers(context.node());
  const bool wide = data == DataType::kInt16;
  for (const Part& part : parts) {
    if (!part.matrix.is_constant() || part.matrix.type != first.type ||
        (part.bias.present() && !part.bias.is_constant()) ||
        (data != DataType::kFloat32 && !Fits(part, multipliers, wide))) {
      return {};
    }
  }
  const int32_t part_outputs = first.shape[0];
  const int32_t outputs = part_outputs * static_cast<int32_t>(parts.size());
  if (int64_t{rows} * outputs > kMaxTensorBytes / 4) return {};
  static constexpr int32_t kSymmetric[] = {0};
  Layer layer{.shape = {},
              .filter = {.type = first.type},
              .input_type = data,
              .output_type = data == DataType::kInt8 ? DataType::kInt32 : data,
              .input_zero_point = zero_point,
              .filter_scales = {{}, kSymmetric},
              .multipliers = {},
              .codes = {},
              .clamp = {-INFINITY, INFINITY}};
  layer.SetConvolution({.window = {.rows = {.input = rows, .output = rows}, .columns = {}},
                        .input_channels = first.shape[1],
                        .output_channels = outputs,
                        .output_step = first.shape[1],
                        .tap_step = first.shape[1]});
  layer.filter.part_outputs = part_outputs;

  const size_t stride = outputs + 2 * size_t{1} * kernels.lanes;
  auto* lists = context.Allocate<int32_t>(5 * stride);
  LayerValues values{.bias = reinterpret_cast<const std::byte*>(lists)};
  if (lists != nullptr) {
    std::fill_n(lists, 5 * stride, 0);
    auto* scales = reinterpret_cast<float*>(lists + stride);
    for (int32_t i = 0; i < outputs; ++i) {
      const Part& part = parts[i / part_outputs];
      const int32_t row = i % part_outputs;
      values.parts[i / part_outputs] = part.matrix.data.data();
      lists[i] = BiasOf(part, row);  // Or the bits of a float.
      if (data == DataType::kFloat32) {
        scales[i] = part.matrix.is_quantized() ? part.matrix.quantization.scale(row) : 1;
        continue;
      }
      const Multiplier multiplier = multipliers[part.first_multiplier + row];
      lists[stride + (wide ? 2 * i : i)] = multiplier.fraction;
      lists[wide ? stride + 2 * i + 1 : 2 * stride + i] =
          wide ? multiplier.shift : std::max(multiplier.shift, 0) + 1;
      lists[3 * stride + i] = std::max(-multiplier.shift, 0);
      lists[4 * stride + i] = multiplier.shift < 0 ? 1 << (-multiplier.shift - 1) : 0;
    }
    layer.filter_scales.scales = {scales, static_cast<size_t>(outputs)};
    layer.multipliers =
        ops::Multipliers(std::span<const int32_t>(lists + stride, 2 * size_t{1} * outputs));
  }
  const std::optional<Plan> plan = ChoosePlan(context, kernels, layer);
  if (!plan) return {};
  const auto pack = [&](const auto& chosen) {
    auto* packed = context.Allocate<std::byte>(chosen.packed_bytes());
    if (packed != nullptr) chosen.Pack(values, packed);
    return packed;
  };
  return GateProduct{*plan, std::visit(pack, *plan), zero_point, {lists, stride}};
}

size_t GateProduct::scratch_bytes() const {
  return std::visit([](const auto& chosen) { return chosen.scratch_bytes(); }, plan);
}

void GateProduct::Run(const Frame& frame, const void* data, void* results, std::byte* scratch,
                      int32_t turn) const {
  const GemmPlan::Operands operands{static_cast<const std::byte*>(data), zero_point, packed,
                                    static_cast<std::byte*>(results), scratch};
  if (const auto* row = std::get_if<RowPlan>(&plan))
    return row->Run(frame, operands, turn % 2 == 1);
  std::get_if<GemmPlan>(&plan)->Run(frame, operands);
}

}  // namespace octavo::tuned
