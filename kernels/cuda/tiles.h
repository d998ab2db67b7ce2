// Chooses the tile for a product.

#pragma once

#include "kernels/cuda/device.h"

namespace octavo::cuda {

// The kernel of least estimated time among those that fit the device.
Command ChooseTile(const ByteLayer& layer, const DeviceTraits& traits);
Command ChooseTile(const GeneralLayer& layer, const DeviceTraits& traits);

}  // namespace octavo::cuda
