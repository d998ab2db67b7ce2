// Seeded integer layers and inputs, and the shell, for tests that leave this process.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graph/edit/import_options.h"
#include "runtime/ops/weighted_sum.h"
#include "tests/support/graphs.h"

namespace octavo::testing {

// Independent convolutions, depthwise convolutions and fully connected layers of many shapes, with
// int8 weights. Each has an input and an output of `type`.
Graph RandomLayers(DataType type, int count, uint32_t seed);

// One sample: codes over their whole range, or floats from -1 to 1.
std::vector<Bytes> SeededInputs(const Model& model, size_t sample);

// int8 layers over [batch, steps, 1, 16], with a mean along the steps. `width` is their channels.
Graph OpenSequenceModel(int32_t width, const std::vector<AxisBound>& bounds = {});

// One layer of attention with a float cache, from 50 tokens to 16 scores. Its axes are "sequence"
// and "scored".
Graph TinyDecoder(int32_t context);

// The example model, quantized to int8 with int8 inputs and outputs.
OwnedModel QuantizedExample();

struct ShellResult {
  bool succeeded;
  std::string output;  // Standard output and error.
};
ShellResult Shell(const std::filesystem::path& folder, const std::string& command);
std::string Quoted(const std::filesystem::path& path);

}  // namespace octavo::testing
