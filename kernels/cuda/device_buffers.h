// Runs a model on tensors in a caller's device memory.

#pragma once

#include "kernels/cuda/backend.h"
#include "kernels/cuda/device.h"

namespace octavo::cuda {

// InvokeOnDevice. Unless the model is one step on a device, `copier` takes the tensors to the host.
Status InvokeOn(Device& copier, Interpreter& interpreter, const DeviceBuffers& buffers);

}  // namespace octavo::cuda
