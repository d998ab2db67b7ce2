// Keeps an interpreter's inputs and outputs page-locked, so that the GPU copies them where they
// lie. Passing a large batch through a buffer would take the host longer than the GPU takes to run
// it.

#pragma once

#include <memory>
#include <vector>

#include "kernels/cuda/backend.h"
#include "kernels/cuda/device.h"

namespace octavo::cuda {

class Pins {
 public:
  // For the present shapes, and all earlier ones. What the system refuses stays as it is. The
  // interpreter's memory must outlive this object, and have a margin of kPinMargin at each end.
  void Cover(Device& device, const Interpreter& interpreter);

 private:
  std::vector<size_t> sizes_;  // Of the pages that are pinned for each tensor.
  std::vector<std::shared_ptr<void>> held_;
};

}  // namespace octavo::cuda
