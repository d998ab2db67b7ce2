#include "kernels/cuda/backend.h"

#include <array>
#include <string_view>
#include <utility>

#include "kernels/cuda/device_buffers.h"
#include "kernels/cuda/pins.h"
#include "kernels/cuda/self_test.h"
#include "kernels/cuda/step.h"

namespace octavo::cuda {
namespace {

constexpr std::make_integer_sequence<int, kMaxGpus> kAllOrdinals;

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

// kMaxGpus for any other back end.
int OrdinalOf(const Backend& backend) {
  if (backend.name != std::string_view(kBackendName)) return kMaxGpus;
  int ordinal = 0;
  while (ordinal < kMaxGpus && &BackendFor(ordinal, kAllOrdinals) != &backend) ++ordinal;
  return ordinal;
}

}  // namespace

Choice Probe(int ordinal) {
  if (ordinal >= kMaxGpus) return {nullptr, "Octavo uses only the first 16 GPUs that CUDA shows"};
  return {&BackendFor(ordinal, kAllOrdinals), WhyNoGpu(ordinal)};
}

void Release(const PreparedModel& prepared) { ReleaseSteps(prepared); }
void Release(const OpenModel& open) { ReleaseSteps(open); }

bool IsGpu(const Backend& backend) { return OrdinalOf(backend) < kMaxGpus; }

void PinTensors(const Backend& backend, const Interpreter& interpreter,
                std::shared_ptr<Pins>& pins) {
  if (!pins) pins = std::make_shared<Pins>();
  pins->Cover(Gpu(OrdinalOf(backend)), interpreter);
}

Status InvokeOnDevice(Interpreter& interpreter, const DeviceBuffers& buffers) {
  if (const char* why = WhyNoGpu(0)) return Unsupported("there is no device memory: {}", why);
  return InvokeOn(Gpu(0), interpreter, buffers);
}

}  // namespace octavo::cuda
