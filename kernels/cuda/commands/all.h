// All that the host asks of a GPU: copies and kernels.

#pragma once

#include "kernels/cuda/commands/depthwise.h"
#include "kernels/cuda/commands/elementwise.h"
#include "kernels/cuda/commands/floats.h"
#include "kernels/cuda/commands/movement.h"
#include "kernels/cuda/commands/rows.h"
#include "kernels/cuda/commands/tiled_products.h"

namespace octavo::cuda {

// One variant with the alternatives of several.
template <typename First, typename... Rest>
struct Joined {
  using Type = First;
};
template <typename... Left, typename... Right, typename... Rest>
struct Joined<std::variant<Left...>, std::variant<Right...>, Rest...>
    : Joined<std::variant<Left..., Right...>, Rest...> {};

using Command = Joined<FloatCommands, ByteCommands, SumCommands, ByteProducts, Int16Products,
                       RealProducts, GeneralProducts, std::variant<ThinProduct, Depthwise>,
                       DepthwiseCommandsOf<ByteOutput>, DepthwiseCommandsOf<Int16Output>,
                       ElementwiseCommands, MovementCommands, RowCommands>::Type;

}  // namespace octavo::cuda
