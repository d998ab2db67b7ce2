// All that one step of a model holds on a device: a pipeline for each choice of extents that it has
// met lately, and what those share. Interpreters take turns with it.

#pragma once

#include <list>
#include <mutex>

#include "kernels/cuda/pipeline.h"

namespace octavo::cuda {

using OpenDevice = Status (*)(Device*& device);

// Neighbouring nodes of a model.
struct NodeRange {
  Model model;
  int first;
  int count;
  Span<const int32_t> signature;  // Differs if open axes make any difference to these nodes.
};

class Session {
 public:
  ~Session();
  Status Run(OpenDevice open, const NodeRange& range, const RunRequest& request);

 private:
  // Each has only its graphs and some tables to itself.
  static constexpr size_t kMostPipelines = 256;
  static constexpr size_t kMostCommands = size_t{1} << 16;  // Of all but the latest.

  struct Entry {
    std::vector<int32_t> key;
    Pipeline pipeline = {};
  };

  Status Build(const NodeRange& range, std::vector<int32_t> key);
  void Keep(size_t count);

  std::mutex mutex_;
  std::optional<Resources> resources_;
  std::list<Entry> entries_;  // The latest used first.
};

}  // namespace octavo::cuda
