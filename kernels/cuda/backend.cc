#include "kernels/cuda/backend.h"

#include <algorithm>
#include <string_view>

#include "kernels/cuda/self_test.h"
#include "kernels/cuda/step.h"

namespace octavo::cuda {
namespace {

Status CheckedGpu(Device*& device) {
  device = &Gpu();
  static SelfTest check;
  return check.RunOnce(*device);
}

}  // namespace

Choice Probe() { return {&BackendOn<CheckedGpu>(), WhyNoGpu()}; }

void Release(const PreparedModel& prepared) {
  // Models on other back ends must not cause the list of kernels to be allocated.
  const auto on_gpu = [](const Step& step) {
    return step.backend->name == std::string_view("cuda");
  };
  if (std::ranges::any_of(prepared.steps(), on_gpu))
    ReleaseSteps(prepared, BackendOn<CheckedGpu>());
}

}  // namespace octavo::cuda
