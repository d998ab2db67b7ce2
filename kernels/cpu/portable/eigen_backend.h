// Fake quantization in Eigen's vector expressions, with the reference's bits. Every hosted back end
// but the reference falls back on it.

#pragma once

#include "runtime/backend.h"

namespace octavo::portable {

extern const Backend kEigen;

}  // namespace octavo::portable
