#include "kernels/cpu/tuned/gate_product.h"

#include <algorithm>

#include "kernels/cpu/tuned/strategy.h"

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

template <typename Plan>
std::optional<GateProduct> WithPlan(PrepareContext& context, const LayerRequest& request,
                                    const std::optional<Arithmetic>& arithmetic) {
  if (!arithmetic || !Plan::Suits(request.kernels, request.layer)) return {};
  const std::optional<PackedPlan<Plan>> made = MakePlan<Plan>(context, request, *arithmetic);
  if (!made) return {};
  return GateProduct{made->plan, made->packed, request.layer.input_zero_point, {}};
}

// By the fastest plan that takes the layer. For int16 data, Fits has vouched for the wide epilogue.
std::optional<GateProduct> ChoosePlan(PrepareContext& context, const LayerRequest& request) {
  if (request.layer.input_type == DataType::kInt16) {
    return WithPlan<GemmPlan>(context, request,
                              Arithmetic{.word = Word::kPairs,
                                         .epilogue = Epilogue::kWide,
                                         .stage = {.min = INT16_MIN, .max = INT16_MAX}});
  }
  const auto arithmetic = [&](Form form) {
    return Arithmetic::Choose(request.layer, request.kernels, form, {}, true);
  };
  if (auto product = WithPlan<RowPlan>(context, request, arithmetic(Form::kRow))) return product;
  return WithPlan<GemmPlan>(context, request, arithmetic(Form::kMatrix));
}

// The five lists of GateProduct::Rescaling. For int16 and float data the second holds what packing
// reads: pairs of a fraction and a shift, or scales.
void WriteLists(std::span<const Part> parts, const ops::Multipliers& multipliers, DataType data,
                size_t stride, int32_t* lists) {
  const bool wide = data == DataType::kInt16;
  const int32_t part_outputs = parts[0].matrix.shape[0];
  std::fill_n(lists, 5 * stride, 0);
  auto* scales = reinterpret_cast<float*>(lists + stride);
  for (int32_t i = 0; i < part_outputs * std::ssize(parts); ++i) {
    const Part& part = parts[i / part_outputs];
    const int32_t row = i % part_outputs;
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
}

}  // namespace

std::optional<GateProduct> GateProduct::Make(PrepareContext& context, const Microkernels& kernels,
                                             std::span<const Part> parts, DataType data,
                                             int32_t zero_point, int32_t rows, bool open) {
  const TensorView& first = parts[0].matrix;
  const ops::Multipliers multipliers(context.node());
  const int32_t part_outputs = first.shape[0];
  const int32_t outputs = part_outputs * static_cast<int32_t>(parts.size());
  if (int64_t{rows} * outputs > kMaxTensorBytes / 4) return {};
  static constexpr int32_t kSymmetric[] = {0};
  Layer layer{.shape = {},
              .filter = {.type = first.type},
              .open_axes = static_cast<uint8_t>(open ? 1 : 0),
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

  LayerRequest request{
      .kernels = kernels, .layer = layer, .values = {}, .part = parts[0].first_multiplier};
  const auto suits = [&](const Part& part) {
    return part.matrix.is_constant() && part.matrix.type == first.type &&
           (!part.bias.present() || part.bias.is_constant()) &&
           (data == DataType::kFloat32 || Fits(part, multipliers, data == DataType::kInt16));
  };
  const PackKey key = request.Key(Packed::kGateConstants);
  if (!context.Remember(request.Key(Packed::kGateFits),
                        [&] { return std::ranges::all_of(parts, suits); }) ||
      !context.CanPack(key))
    return {};

  const size_t stride = outputs + 2 * size_t{1} * kernels.lanes;
  const auto* lists = context.Pack<int32_t>(
      key, 5 * stride, [&](int32_t* to) { WriteLists(parts, multipliers, data, stride, to); });
  if (lists != nullptr) {
    request.values.bias = reinterpret_cast<const std::byte*>(lists);
    for (size_t i = 0; i < parts.size(); ++i) request.values.parts[i] = parts[i].matrix.data.data();
    layer.filter_scales.scales = {reinterpret_cast<const float*>(lists + stride),
                                  static_cast<size_t>(outputs)};
    layer.multipliers =
        ops::Multipliers(std::span<const int32_t>(lists + stride, 2 * size_t{1} * outputs));
  }
  std::optional<GateProduct> product = ChoosePlan(context, request);
  if (product) product->rescaling = {lists, stride};
  return product;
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
