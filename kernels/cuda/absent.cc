// Stands in for the back end in a build without the CUDA Toolkit.

#include "kernels/cuda/backend.h"

namespace octavo::cuda {

Choice Probe() { return {nullptr, "this build of Octavo has no CUDA"}; }

void Release(const PreparedModel& /*prepared*/) {}

}  // namespace octavo::cuda
