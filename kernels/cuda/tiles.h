// Chooses the tile for a product.

#pragma once

#include "kernels/cuda/device.h"

namespace octavo::cuda {

// The kernel of least estimated time among those that fit the device. One always does.
Command ChooseTile(const ByteLayer& layer, const DeviceTraits& traits);
Command ChooseTile(const Int16Layer& layer, const DeviceTraits& traits);
Command ChooseTile(const RealLayer& layer, const DeviceTraits& traits);
Command ChooseTile(const GeneralLayer& layer, const DeviceTraits& traits);

}  // namespace octavo::cuda
