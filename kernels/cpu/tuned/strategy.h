// The strategies for computing a layer, and the one place that chooses among them.
//
// A strategy is a plan class: `Suits` looks only at the shape, `Make` may still decline the
// arithmetic, `Pack` lays out the weights, and `Run` computes.

#pragma once

#include <variant>

#include "kernels/cpu/tuned/depthwise_plan.h"
#include "kernels/cpu/tuned/row_plan.h"
#include "kernels/cpu/tuned/winograd_plan.h"

namespace octavo::tuned {

// In order of preference: each is faster than those after it, wherever it applies.
using AnyPlan = std::variant<DepthwisePlan, RowPlan, WinogradPlan, GemmPlan>;

struct LayerRequest {
  const Microkernels& kernels;
  const Layer& layer;
  LayerValues values;           // Those that are constant.
  bool constant_bias = true;    // Or absent.
  bool pack_now = true;         // Otherwise the caller packs in each run.
  bool scalar_epilogue = true;  // The caller has one, for sums that the vector epilogue cannot do.
};

// Calls `take(plan, packed)` and returns true, unless the strategy declines. `packed` is null while
// memory is being measured, and without `pack_now`.
template <typename Plan>
bool TryStrategy(PrepareContext& context, const LayerRequest& request, const auto& take) {
  if (!Plan::Suits(request.kernels, request.layer)) return false;
  const auto arithmetic = Arithmetic::Choose(request.layer, request.kernels, Plan::kForm,
                                             request.values, request.constant_bias);
  if (!arithmetic || (arithmetic->scalar_epilogue && !request.scalar_epilogue)) return false;
  const std::optional<Plan> plan = Plan::Make(context, request.kernels, request.layer, *arithmetic);
  if (!plan) return false;
  std::byte* packed =
      request.pack_now ? context.Allocate<std::byte>(plan->packed_bytes()) : nullptr;
  if (packed != nullptr) plan->Pack(request.values, packed);
  take(*plan, packed);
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
