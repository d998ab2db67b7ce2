// The reference back end: each kernel reads like its operator's formula, and defines the bits that
// every other back end must give. It takes every valid node, packs nothing and needs no heap.

#pragma once

#include "runtime/backend.h"

namespace octavo::reference {

extern const Backend kBackend;

// One kernel per family, so that firmware can list only those that it needs.
bool PrepareBinary(PrepareContext& context);
bool PrepareDequantize(PrepareContext& context);
bool PreparePool(PrepareContext& context);
bool PrepareQuantize(PrepareContext& context);
bool PrepareRequantize(PrepareContext& context);
bool PrepareReshape(PrepareContext& context);
bool PrepareSoftmax(PrepareContext& context);
bool PrepareWeightedSum(PrepareContext& context);

}  // namespace octavo::reference
