// Known answers for every kernel, so that a faulty compiler, driver or GPU gives an error and not
// wrong results. The tests hold the answers to the emulation, and the emulation to the reference.

#pragma once

#include <mutex>

#include "kernels/cuda/device.h"

namespace octavo::cuda {

class SelfTest {
 public:
  // Once it has passed it does nothing. A failure is not remembered, as memory may be free later.
  Status RunOnce(Device& device);

 private:
  std::mutex mutex_;
  bool passed_ = false;
};

}  // namespace octavo::cuda
