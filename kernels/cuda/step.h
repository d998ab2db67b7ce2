// Joins the runtime to a Session, for any Device.

#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cuda/backend.h"
#include "kernels/cuda/session.h"
#include "kernels/cuda/translate.h"

namespace octavo::cuda {

inline constexpr const char* kBackendName = "cuda";

// Which runs of supported nodes to take. Floats and indices alone are no reason to go to the GPU,
// though they are no reason to leave it either. Tests of their kernels take them all.
enum class Runs : uint8_t { kQuantized, kAll };

// Takes the node and all the supported ones that directly follow it, or declines.
bool PrepareStep(PrepareContext& context, OpenDevice open, Runs runs);
void ReleaseSteps(const PreparedModel& prepared);
void ReleaseSteps(const OpenModel& open);

bool IsOnGpu(const Step& step);
// Such a step, on tensors that need not be in the arena. Its model must not depend on data.
Status RunStep(const Step& step, const RunRequest& request);

// A kernel for each family that has a translator.
std::vector<Kernel> ListKernels(bool (*prepare)(PrepareContext& context));

template <OpenDevice kOpen, Runs kRuns = Runs::kQuantized>
const Backend& BackendOn() {
  static const std::vector<Kernel> kKernels =
      ListKernels([](PrepareContext& context) { return PrepareStep(context, kOpen, kRuns); });
  static const Backend kBackend{kBackendName, kKernels, /*has_own_memory=*/true};
  return kBackend;
}

}  // namespace octavo::cuda
