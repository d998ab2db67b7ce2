// Seeded 8-bit layers with the nodes that fuse into them, and those nodes alone.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

// Consecutive seeds go through all pairs of a kind of layer and a kind of tail.
inline constexpr uint32_t kLayerKinds = 11;
inline constexpr uint32_t kTailKinds = 10;
KernelCase MakeLayerCase(uint32_t seed);

// A convolution with a residual add, of more than one tile each way and more steps than any tile
// has stages. Its last tiles are ragged. With int16 it has no add.
KernelCase MakeTiledCase(DataType type);

}  // namespace octavo::testing
