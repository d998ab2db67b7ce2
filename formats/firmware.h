// The form of a model that firmware gets.

#pragma once

#include <string>
#include <vector>

#include "graph/compile/owned_model.h"
#include "kernels/cpu/small/linkable.h"

namespace octavo {

// The same bits from less work, if the weights prove some channels dead.
OwnedModel WithoutDeadChannels(const OwnedModel& model);

// That, and with a batch fixed unless it has a bound: firmware has no heap to plan again in. An
// Error if a length has no bound.
OwnedModel ForLoadingInFirmware(const OwnedModel& model);

// That, for MakePlan. An Error if any axis is still open.
OwnedModel ForPlanning(const OwnedModel& model);

// Empty unless the small back end leaves some multiply-accumulates to the reference kernels.
std::string WarnOfSlowLayers(const Model& model);

// What firmware needs to load a model: only the kernels that it uses, and memory on this processor.
struct LoaderNeeds {
  std::vector<LinkableKernel> kernels;
  size_t model_bytes = 0;
  size_t interpreter_bytes = 0;
};
LoaderNeeds NeedsOfLoader(const OwnedModel& model);

}  // namespace octavo
