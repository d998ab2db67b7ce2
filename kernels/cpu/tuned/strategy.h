// The strategies for computing a layer, and the one place that chooses among them.
//
// A strategy is a plan class. `Suits` looks only at the shape. `LayOut` chooses one of its
// `kVariants` of packed weights, the best first, and may still decline the arithmetic. `Schedule`
// plans the work for the present extents, `Pack` writes the weights, and `Run` computes.

#pragma once

#include <variant>

#include "kernels/cpu/tuned/depthwise_plan.h"
#include "kernels/cpu/tuned/row_plan.h"
#include "kernels/cpu/tuned/sliding_plan.h"
#include "kernels/cpu/tuned/winograd_plan.h"

namespace octavo::tuned {

// In order of preference: each declines a layer that those after it would do faster.
using AnyPlan = std::variant<SlidingPlan, DepthwisePlan, RowPlan, WinogradPlan, GemmPlan>;

struct LayerRequest {
  const Microkernels& kernels;
  const Layer& layer;
  LayerValues values;           // Those that are constant.
  bool constant_bias = true;    // Or absent.
  bool pack_now = true;         // Otherwise the caller packs in each run.
  bool scalar_epilogue = true;  // The caller has one, for sums that the vector epilogue cannot do.
  int32_t part = 0;             // These two are as in PackKey.
  int32_t follower = 0;

  PackKey Key(Packed what, uint64_t layout = 0) const {
    return {&kernels, layout << 8 | static_cast<uint8_t>(what), part, follower};
  }
};

template <typename Plan>
struct PackedPlan {
  Plan plan;
  const std::byte* packed;  // Null while memory is being measured, and without `pack_now`.
};

// The first variant that suits the present extents, and whose weights are at hand. Where other
// extents may come, the remaining variants are packed too. Between them they suit
// all extents, but for Winograd's, which have a GemmPlan behind them.
template <typename Plan>
std::optional<PackedPlan<Plan>> MakePlan(PrepareContext& context, const LayerRequest& request,
                                         const Arithmetic& arithmetic) {
  const bool packs_all =
      request.pack_now && request.layer.open_axes != 0 && context.is_packing_ahead();
  std::optional<PackedPlan<Plan>> chosen;
  for (int variant = 0; variant < Plan::kVariants && (!chosen || packs_all); ++variant) {
    std::optional<Plan> plan = Plan::LayOut(request.kernels, request.layer, arithmetic, variant);
    if (!plan) continue;
    const PackKey key = request.Key(Plan::kPacked, plan->layout());
    if (request.pack_now && !context.CanPack(key)) continue;
    const bool takes = !chosen && plan->Schedule(context);
    const std::byte* packed = nullptr;
    if (request.pack_now && (takes || packs_all)) {
      packed = context.Pack<std::byte>(key, plan->packed_bytes(),
                                       [&](std::byte* to) { plan->Pack(request.values, to); });
    }
    if (takes) chosen.emplace(*plan, packed);
  }
  return chosen;
}

// Calls `take(plan, packed)` and returns true, unless the strategy declines.
template <typename Plan>
bool TryStrategy(PrepareContext& context, const LayerRequest& request, const auto& take) {
  if (!Plan::Suits(request.kernels, request.layer)) return false;
  const auto arithmetic =
      context.Remember(request.Key(Packed::kArithmetic, static_cast<int>(Plan::kForm)), [&] {
        return Arithmetic::Choose(request.layer, request.kernels, Plan::kForm, request.values,
                                  request.constant_bias);
      });
  if (!arithmetic || (arithmetic->scalar_epilogue && !request.scalar_epilogue)) return false;
  const std::optional<PackedPlan<Plan>> made = MakePlan<Plan>(context, request, *arithmetic);
  if (!made) return false;
  // An image may become too small for Winograd's patches.
  if constexpr (std::is_same_v<Plan, WinogradPlan>) {
    if (request.layer.open_axes > 1 && context.is_packing_ahead())
      TryStrategy<GemmPlan>(context, request, [](const GemmPlan&, const std::byte*) {});
  }
  take(made->plan, made->packed);
  return true;
}

// The same for the first of a variant's strategies that applies.
template <typename Variant = AnyPlan>
bool TryStrategies(PrepareContext& context, const LayerRequest& request, const auto& take) {
  return [&]<typename... Plans>(std::type_identity<std::variant<Plans...>>) {
    return (TryStrategy<Plans>(context, request, take) || ...);
  }(std::type_identity<Variant>());
}

}  // namespace octavo::tuned
