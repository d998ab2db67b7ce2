// Floats and plain integers, norms and attention.

#pragma once

#include "kernels/cuda/commands/base.h"

namespace octavo::cuda {

using FloatCommands = std::variant<Transfer>;

}  // namespace octavo::cuda
