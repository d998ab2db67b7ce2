// The command line of `octavo`, as plain data.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace octavo::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kVerificationFailed = 1;
inline constexpr int kBadInput = 2;

struct Arguments {
  int (*command)(const Arguments&) = nullptr;
  std::string model;
  std::string second_model;
  std::string output;
  std::string data;
  std::string calibration;
  std::string labels;
  std::string report;
  std::string recipe;  // Empty for the command's default.
  std::string io;
  std::string backend = "auto";
  std::string checkpoint;
  std::string signature;
  std::string target;
  std::string header;
  std::string integers;
  std::vector<std::string> input_shapes;
  std::vector<std::string> bounds;
  std::vector<std::string> fixed_inputs;
  std::vector<std::string> cut_inputs;  // Each is a list with commas.
  std::vector<std::string> cut_outputs;
  std::vector<std::string> overrides;
  std::vector<std::string> statistics;
  std::vector<std::string> state_links;
  std::vector<std::string> output_kinds;
  std::map<std::string, std::optional<std::string>> preprocessing;
  std::optional<int> context;
  std::optional<int> threads;
  std::optional<int> epochs;
  std::optional<int> fake_quant_bits;
  std::optional<double> learning_rate;
  std::optional<uint64_t> arena_limit;
  unsigned seed = 0;
  std::optional<double> min_sqnr;
  std::optional<double> max_error;
  std::optional<double> max_accuracy_drop;
  bool force = false;
  bool allow_float = false;
  bool json = false;
  bool stream = false;
  bool dequantize = false;
  bool dump_passes = false;
};

// Gives an exit status if there is nothing more to do, as after --help or a usage error.
std::optional<int> Parse(int count, const char* const* words, Arguments& arguments);

}  // namespace octavo::cli
