// Stands in for the back end in a build without the CUDA Toolkit.

#include "kernels/cuda/backend.h"

namespace octavo::cuda {
namespace {

constexpr const char* kReason = "this build of Octavo has no CUDA";

}  // namespace

Choice Probe(int /*ordinal*/) { return {nullptr, kReason}; }

void Release(const PreparedModel& /*prepared*/) {}
void Release(const OpenModel& /*open*/) {}

bool IsGpu(const Backend& /*backend*/) { return false; }
void PinTensors(const Backend& /*backend*/, const Interpreter& /*interpreter*/,
                std::shared_ptr<Pins>& /*pins*/) {}

Status InvokeOnDevice(Interpreter& /*interpreter*/, const DeviceBuffers& /*buffers*/) {
  return Unsupported(kReason);
}

}  // namespace octavo::cuda
