// Integer models with inputs and the reference's results, for the small back end and for plans.

#pragma once

#include <string>
#include <vector>

#include "graph/compile/owned_model.h"

namespace octavo::testing {

// State carries over from one sample to the next. A sample is the bytes of every input in turn, and
// so is a result of every output.
struct SmallCase {
  std::string name;
  OwnedModel model;
  std::vector<Bytes> samples;
  std::vector<Bytes> results;
};

// With seeded samples.
SmallCase MakeSmallCase(std::string name, const OwnedModel& model, size_t samples = 2);

// Quantized networks of convolutions, pools and tables, with branches, of which many are chains.
std::vector<SmallCase> NetworkCases(uint32_t count);
// Layers of many shapes, `count` of each family of tests/kernels/cases.h, and LSTMs and GRUs: at 8
// and 16 bits, and with 4-bit weights.
std::vector<SmallCase> NodeCases(uint32_t count);
// The integer operator cases and small integer models of ../shared.
std::vector<SmallCase> SharedCases();

}  // namespace octavo::testing
