// Joins the runtime to a Program, for any Device.

#pragma once

#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/translate.h"
#include "runtime/prepared_model.h"

namespace octavo::cuda {

using OpenDevice = Status (*)(Device*& device);

// Takes the node and all the supported ones that directly follow it, or declines.
bool PrepareStep(PrepareContext& context, OpenDevice open);
void ReleaseSteps(const PreparedModel& prepared, const Backend& backend);

template <OpenDevice kOpen>
const Backend& BackendOn() {
  static const std::vector<Kernel> kKernels = [] {
    std::vector<Kernel> kernels;
    for (const Translator& translator : Translators()) {
      kernels.push_back(
          {translator.family, [](PrepareContext& context) { return PrepareStep(context, kOpen); }});
    }
    return kernels;
  }();
  static const Backend kBackend{"cuda", kKernels};
  return kBackend;
}

}  // namespace octavo::cuda
