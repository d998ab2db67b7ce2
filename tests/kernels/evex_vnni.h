// The AVX-VNNI back end with its two instructions encoded for AVX-512, which more machines have.

#pragma once

#include "runtime/backend.h"

namespace octavo::testing {

const Backend* EvexVnni();

}  // namespace octavo::testing
