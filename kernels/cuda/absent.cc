// Stands in for the back end in a build without the CUDA Toolkit.

#include "kernels/cuda/backend.h"

namespace octavo::cuda {
namespace {

constexpr const char* kReason = "this build of Octavo has no CUDA";

}  // namespace

Choice Probe(int /*ordinal*/) { return {nullptr, kReason}; }

void Release(const PreparedModel& /*prepared*/) {}
void Release(const OpenModel& /*open*/) {}

Status InvokeOnDevice(Interpreter& /*interpreter*/, const DeviceBuffers& /*buffers*/) {
  return Unsupported(kReason);
}

}  // namespace octavo::cuda
