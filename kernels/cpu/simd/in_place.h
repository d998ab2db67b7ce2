// The microkernel of tuned/in_place.h, which shares the rows between tiles and dot products.

#pragma once

#include "kernels/cpu/simd/in_place_tiles.h"

namespace octavo::simd {

template <typename V, bool kNibbles, bool kFactors>
void MultiplyInPlaceAs(const InPlaceTask& task) {
  using enum PanelProduct;
  using Tiles =
      InPlaceTiles<V, V::kHasSaturatingBytes ? (kNibbles ? kBlocks : kPairs)
                                             : (kFactors && !kNibbles ? kBlocks : kBytes)>;
  using Dots = InPlaceDots<V, kNibbles, kFactors>;
  // Measured on a Zen 5: the dot products of 5 rows with AVX2, or of 7 with AVX-512, cost as much
  // as the tiles of a whole vector of rows.
  constexpr int32_t kMostDots = std::min(V::kLanes / 4 + 3, V::kLanes - 1);
  static_assert(kMostDots <= kMostDotRows);
  const int32_t rest = task.rows % V::kLanes;
  const int32_t tiled = task.rows - (rest <= kMostDots ? rest : 0);
  if (tiled < task.rows) Dots::Stage(task, tiled);
  if (tiled == 0) return Dots::Run(task, 0, task.channels);
  Tiles::Stage(task, tiled);
  for (int32_t first = task.channels.first; first < task.channels.end; first += kPanel) {
    const Range panel{first, std::min(first + kPanel, task.channels.end)};
    Tiles::Run(task, tiled, panel);
    if (tiled < task.rows) Dots::Run(task, tiled, panel);
  }
}

template <typename V>
void MultiplyInPlace(const InPlaceTask& task) {
  if (task.weights.factors == nullptr) {
    return task.weights.nibbles ? MultiplyInPlaceAs<V, true, false>(task)
                                : MultiplyInPlaceAs<V, false, false>(task);
  }
  task.weights.nibbles ? MultiplyInPlaceAs<V, true, true>(task)
                       : MultiplyInPlaceAs<V, false, true>(task);
}

}  // namespace octavo::simd
