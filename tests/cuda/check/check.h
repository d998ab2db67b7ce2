// The parts of octavo-gpu-check. Each prints its findings, and a check gives the number of
// failures.

#pragma once

#include <functional>
#include <span>
#include <string>

#include "kernels/cuda/device.h"
#include "tests/cuda/commands.h"

namespace octavo::testing {

int CheckKernels();
int CheckThreads();
int CheckNetworks();
int CheckFile(const std::string& argument, bool profiles);

// Of the model's last step on the GPU.
void TimeLaunches(const std::string& name, const OwnedModel& model,
                  const std::vector<int32_t>& extents = {});
void TimeTiles();
void TimeSlices();

// A model on the first GPU, with traits of the caller's choice, and the commands that it records.
class GpuRunner : public Runner {
 public:
  explicit GpuRunner(const OwnedModel& model,
                     const std::function<void(cuda::DeviceTraits&)>& adjust = nullptr);

  bool is_on_gpu() const;  // Wholly.
  static std::span<const cuda::Command> last_recording();
};

// Any codes, floats from -1 to 1, and indices of 0 or 1.
std::vector<Bytes> InputsFor(const Model& model);

// The median of many calls, after one that is not timed.
double MedianMilliseconds(double seconds, const std::function<void()>& action);

void Require(const Status& status);

}  // namespace octavo::testing
