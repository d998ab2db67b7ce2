// Joins the runtime to a Program, for any Device.

#pragma once

#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/translate.h"
#include "runtime/prepared_model.h"

namespace octavo::cuda {

using OpenDevice = Status (*)(Device*& device);

// Which runs of supported nodes to take. Floats and indices alone are no reason to go to the GPU,
// though they are no reason to leave it either. Tests of their kernels take them all.
enum class Runs : uint8_t { kQuantized, kAll };

// Takes the node and all the supported ones that directly follow it, or declines.
bool PrepareStep(PrepareContext& context, OpenDevice open, Runs runs);
void ReleaseSteps(const PreparedModel& prepared, const Backend& backend);

template <OpenDevice kOpen, Runs kRuns = Runs::kQuantized>
const Backend& BackendOn() {
  static const std::vector<Kernel> kKernels = [] {
    std::vector<Kernel> kernels;
    for (const Translator& translator : Translators()) {
      kernels.push_back({translator.family, [](PrepareContext& context) {
                           return PrepareStep(context, kOpen, kRuns);
                         }});
    }
    return kernels;
  }();
  static const Backend kBackend{"cuda", kKernels};
  return kBackend;
}

}  // namespace octavo::cuda
