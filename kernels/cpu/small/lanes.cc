#include "kernels/cpu/small/lanes.h"

namespace octavo::small {

int32_t OneLane::RescaleAny(int32_t value, int32_t fraction, int32_t shift) {
  return Clamp(octavo::Rescale(value, {fraction, shift}), -kRescaleLimit, kRescaleLimit);
}

}  // namespace octavo::small
