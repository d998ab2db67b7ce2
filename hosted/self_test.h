// A known answer that a back end must give before it is trusted on a processor that is new to it.

#pragma once

#include <span>

#include "runtime/backend.h"

namespace octavo {

// Runs a few small quantized nodes, whose sizes leave partial tiles in every direction. The tests
// hold the answer to the reference kernels.
bool PassesSelfTest(std::span<const Backend* const> chain);

}  // namespace octavo
