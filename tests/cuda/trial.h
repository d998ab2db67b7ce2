// A model on an emulated device of its own, beside the same model on the reference.

#pragma once

#include <array>
#include <string>

#include "kernels/cpu/reference/reference.h"
#include "kernels/cuda/step.h"
#include "support/error.h"
#include "tests/cuda/emulated_device.h"
#include "tests/support/graphs.h"

namespace octavo::testing {

inline EmulatedDevice* current_device = nullptr;

inline Status OpenCurrent(cuda::Device*& device) {
  device = current_device;
  return {};
}

inline const Backend& Emulated() { return cuda::BackendOn<OpenCurrent, cuda::Runs::kAll>(); }

struct Trial {
  explicit Trial(const OwnedModel& model, bool fuse = true)
      : runner(model, PrepareOptions{chain, 1, fuse}), reference(model, RunOptions{"reference"}) {
    current_device = &device;
    device.host_only = model.bytes();
    device.settings.packs_tensors = model->node_count() > 1;
  }
  ~Trial() { Release(); }

  // As the runner does where the build has CUDA.
  void Release() const {
    const OpenModel* open = runner.open_model();
    open != nullptr ? cuda::ReleaseSteps(*open) : cuda::ReleaseSteps(runner.prepared());
  }

  bool Agrees(const std::vector<Bytes>& inputs) {
    current_device = &device;
    return Invoke(runner, inputs) == Invoke(reference, inputs);
  }

  // "cuda:3 reference:1", with the number of nodes in each step.
  std::string Steps() const {
    std::string text;
    for (const Step& step : runner.prepared().steps()) {
      if (step.node_count == 0) continue;
      text += fmt::format("{}{}:{}", text.empty() ? "" : " ", step.backend->name, step.node_count);
    }
    return text;
  }
  bool AllOnDevice() const {
    return Steps() == fmt::format("cuda:{}", runner.model().node_count());
  }

  EmulatedDevice device;
  std::array<const Backend*, 2> chain = {&Emulated(), &reference::kBackend};
  Runner runner;
  Runner reference;
};

}  // namespace octavo::testing
