// Clocks and percentiles, for whole runs and for each step.

#pragma once

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include "hosted/hosted_interpreter.h"
#include "tools/bench/measure.h"

namespace octavo::bench {

using Clock = std::chrono::steady_clock;

inline double MicrosecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

inline void Check(const Status& status, const std::string& context = "") {
  if (!status.ok()) throw std::runtime_error(context + status.message());
}

class Timings {
 public:
  void Add(double value) {
    if (values_.size() < kMaxTimings) values_.push_back(0);
    values_[count_++ % kMaxTimings] = static_cast<float>(value);
  }
  int64_t count() const { return static_cast<int64_t>(count_); }
  double Percentile(size_t percent) {
    const auto at = values_.begin() + static_cast<ptrdiff_t>((values_.size() - 1) * percent / 100);
    std::ranges::nth_element(values_, at);
    return *at;
  }

 private:
  // Bounds the memory for timings. Later runs replace earlier ones.
  static constexpr size_t kMaxTimings = 1 << 16;

  std::vector<float> values_;
  size_t count_ = 0;
};

// Times each step, for about so long. `prepare` comes before each run, and leaves the extents as
// they were.
template <typename Prepare>
std::vector<NodeTiming> Profile(HostedInterpreter& hosted, double seconds, const Prepare& prepare) {
  const auto steps = hosted.prepared().steps();
  std::vector<Timings> timings(steps.size());
  const auto start = Clock::now();
  size_t runs = 0;
  do {
    prepare();
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto before = Clock::now();
      const Status status = hosted.interpreter().RunStep(i);
      timings[i].Add(MicrosecondsSince(before));
      Check(status);
    }
  } while (MicrosecondsSince(start) < seconds * 1e6 && ++runs < 4096);
  std::vector<NodeTiming> nodes;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (int k = 0; k < steps[i].node_count; ++k) {
      const ModelNode node = hosted.prepared().model().node(steps[i].first_node + k);
      nodes.push_back({node.name(), node.op().name, steps[i].backend->name,
                       k == 0 ? timings[i].Percentile(50) : 0, k > 0, Macs(node)});
    }
  }
  return nodes;
}

}  // namespace octavo::bench
