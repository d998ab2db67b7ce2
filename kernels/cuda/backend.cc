#include "kernels/cuda/backend.h"

#include <array>
#include <utility>

#include "kernels/cuda/device_buffers.h"
#include "kernels/cuda/self_test.h"
#include "kernels/cuda/step.h"

namespace octavo::cuda {
namespace {

template <int kOrdinal>
Status CheckedGpu(Device*& device) {
  device = &Gpu(kOrdinal);
  static SelfTest check;
  return check.RunOnce(*device);
}

template <int... kOrdinals>
const Backend& BackendFor(int ordinal, std::integer_sequence<int, kOrdinals...> /*all*/) {
  return std::array{&BackendOn<CheckedGpu<kOrdinals>>...}[ordinal]();
}

}  // namespace

Choice Probe(int ordinal) {
  if (ordinal >= kMaxGpus) return {nullptr, "Octavo uses only the first 16 GPUs that CUDA shows"};
  return {&BackendFor(ordinal, std::make_integer_sequence<int, kMaxGpus>()), WhyNoGpu(ordinal)};
}

void Release(const PreparedModel& prepared) { ReleaseSteps(prepared); }
void Release(const OpenModel& open) { ReleaseSteps(open); }

Status InvokeOnDevice(Interpreter& interpreter, const DeviceBuffers& buffers) {
  if (const char* why = WhyNoGpu(0)) return Unsupported("there is no device memory: {}", why);
  return InvokeOn(Gpu(0), interpreter, buffers);
}

}  // namespace octavo::cuda
