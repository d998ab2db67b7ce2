// Runs work at one choice of extents: as one program, or as several for the slices of a large
// batch. Each slice has a queue of its own, so its copies overlap the others' kernels.

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernels/cuda/program.h"

namespace octavo::cuda {

// Where a caller keeps a tensor.
struct Place {
  std::byte* bytes;
  bool on_device = false;
};

struct RunRequest {
  std::function<Place(TensorId)> place;
  std::optional<Stream> stream = {};  // To run in the order of.
  Executor* executor = nullptr;       // For large copies on the host.
};

class Pipeline {
 public:
  Status Build(Resources& resources, const Work& work);

  // It waits for the end unless it has a stream, and the host takes no part.
  Status Run(Resources& resources, const RunRequest& request) const;

 private:
  struct Slice {
    int32_t first_sample;
    int32_t samples;
    Program program = {};

    Place PlaceOf(const Program::Crossing& crossing, const RunRequest& request) const;
    Status Start(Queue& queue, const RunRequest& request, bool& needs_host) const;
    Status Finish(const RunRequest& request) const;
  };

  std::vector<Slice> slices_;
};

}  // namespace octavo::cuda
