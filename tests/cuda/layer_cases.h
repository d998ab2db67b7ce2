// Seeded 8-bit layers with the nodes that fuse into them, and those nodes alone.

#pragma once

#include "tests/kernels/cases.h"

namespace octavo::testing {

// Consecutive seeds go through all pairs of a kind of layer and a kind of tail.
inline constexpr uint32_t kLayerKinds = 11;
inline constexpr uint32_t kTailKinds = 10;
KernelCase MakeLayerCase(uint32_t seed);

// The same kinds of layer from int16 or to float, which have no tails.
KernelCase MakeWideLayerCase(uint32_t seed);

// A convolution with more chunks than a block keeps the reaches of.
KernelCase MakeDeepCase();

// A convolution of more than one tile each way, and more steps than any tile has stages. Its last
// tiles are ragged.
struct TiledCase {
  KernelCase test;
  std::string kernel;  // That it must take.
  int tile;
};
// One for each kind of product and each of its tiles.
std::vector<TiledCase> MakeTiledCases();

}  // namespace octavo::testing
