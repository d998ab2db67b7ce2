// The AMX back end on a software model of the tile instructions. It still needs AVX-512.

#pragma once

#include <cstdint>

#include "runtime/backend.h"

namespace octavo::testing {

const Backend* ModelledAmx();
int64_t ModelledTileProducts();  // How many tile multiplications have run.

}  // namespace octavo::testing
