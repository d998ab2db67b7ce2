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
  size_t commands() const;  // In its graphs.

  // It waits for the end unless it has a stream, and the host takes no part.
  Status Run(Resources& resources, const RunRequest& request) const;

 private:
  // How a whole tensor crosses: straight from or to its place, or through the slices' buffers.
  struct Route {
    std::span<std::byte> bytes;
    bool is_direct;
  };
  struct Routes {
    std::vector<Route> inputs;
    std::vector<Route> outputs;
    bool needs_host = false;
    bool sends_late = false;  // One slice's output could overwrite another's input.
  };

  struct Slice {
    int32_t first_sample;
    int32_t samples;
    Program program = {};

    std::byte* PartOf(const Route& whole, const Program::Crossing& crossing) const;
    Status Start(Queue& queue, const Routes& routes, const RunRequest& request) const;
    Status Send(Queue& queue, const Routes& routes) const;
    Status Finish(const Routes& routes, const RunRequest& request) const;
  };

  Status FindRoutes(Device& device, const RunRequest& request, Routes& routes) const;
  Status Launch(Resources& resources, const Routes& routes, const RunRequest& request) const;

  std::vector<Slice> slices_;
};

}  // namespace octavo::cuda
