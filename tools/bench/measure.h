// Times whole inferences, and each step of them.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace octavo::bench {

struct Options {
  std::string model;
  std::vector<std::string> input_shapes;
  std::vector<std::string> bounds;
  std::vector<std::string> fixed_inputs;
  std::vector<std::string> cut_inputs;
  std::vector<std::string> cut_outputs;
  std::string signature;
  std::optional<int32_t> context;
  std::optional<int32_t> prompt;  // This and the next count tokens.
  std::optional<int32_t> generate;
  std::string backend = "auto";
  int threads = 1;
  double seconds = 1;
  bool profile = false;
  bool json = false;

  bool times_tokens() const { return prompt || generate; }
};

struct NodeTiming {
  std::string name;
  std::string op;
  std::string backend;
  double median_us;  // A fused run's time goes to its first node.
  bool fused;        // Into the node before.
  int64_t macs;
};

struct Measurement {
  std::string backend;
  int64_t runs = 0;
  double load_us = 0;  // Reading, checking, preparing.
  double first_us = 0;
  double resize_us = 0;  // To change an open axis to its extent; 0 if none has a bound.
  double min_us = 0;
  double median_us = 0;
  double p90_us = 0;
  double p99_us = 0;
  size_t memory_bytes = 0;
  int64_t resident_bytes = 0;  // How far loading and one run grew the process, at most.
  int64_t macs = 0;
  uint64_t checksum = 0;  // Of the first run's outputs, on inputs that are the same everywhere.
  std::vector<NodeTiming> nodes;

  // Where tokens are timed, a run is a prompt and the tokens after it. `macs` and `nodes` are then
  // of the prompt, or without one of a token.
  double prompt_tokens_per_s = 0;
  double generated_tokens_per_s = 0;
  std::vector<NodeTiming> token_nodes;
};

// Throws a std::runtime_error.
Measurement Measure(const Options& options);

}  // namespace octavo::bench
