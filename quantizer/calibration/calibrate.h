// Runs a float graph over samples, and watches its tensors.

#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/feeder.h"
#include "graph/ir/graph.h"
#include "quantizer/calibration/histogram.h"
#include "support/progress.h"

namespace octavo {

// How samples are to be run.
struct Calibration {
  const Samples* samples = nullptr;
  Streaming streaming = {};
  int threads = 1;
  Progress progress = {};
};

using TensorObserver =
    std::function<void(size_t sample, TensorId id, std::span<const std::byte> stored)>;

// Shows each input and each node's results as they are made, and state after each write to it. A
// tensor is shown in the order of the samples, but several samples may be under way at once.
void Observe(const Graph& graph, const Calibration& calibration, std::string_view stage,
             const TensorObserver& observer);

struct Statistics {
  static constexpr uint32_t kVersion = 3;
  // Earlier ones name the tensors of a graph that was imported with fixed shapes.
  static constexpr uint32_t kFirstOpenVersion = 3;

  uint64_t model = 0;  // What AdoptStatistics checks.
  uint64_t samples = 0;
  std::map<std::string, Histogram> tensors;
  std::string preprocessing =
      {};  // How the samples were made from images or sounds, for the model to record.
  std::map<std::string, DataType> sample_types = {};  // Of the inputs whose samples were integers.
  uint32_t version = kVersion;

  // Null if there is none. All steps of an expanded recurrent node share theirs.
  const Histogram* Find(std::string_view tensor) const;

  // An Error if `other` is from another model.
  void Merge(const Statistics& other);
};

// Of every float tensor, and of those inside recurrent nodes over all their steps. Their names must
// be unique. A NaN or a positive infinity is an Error.
Statistics Calibrate(Graph graph, const Calibration& calibration);

Bytes EncodeStatistics(const Statistics& statistics);
bool IsStatisticsFile(std::span<const std::byte> bytes);
Statistics DecodeStatistics(std::span<const std::byte> aligned_bytes);  // Throws an Error.

}  // namespace octavo
