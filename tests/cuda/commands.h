// What tests and checks ask of recorded commands and of results.

#pragma once

#include <string>

#include "kernels/cuda/commands/all.h"
#include "tests/support/graphs.h"

namespace octavo::testing {

// Null unless it is a product with results of one byte.
const cuda::ByteLayer* AsByteLayer(const cuda::Command& command);

// Of the alternative of cuda::Command with that index, such as "ByteProduct<1>".
std::string KernelName(size_t index);

// Whether two runs gave the same outputs. All NaNs count as one, since processors differ in theirs.
bool HaveSameBits(const Model& model, const std::vector<Bytes>& first,
                  const std::vector<Bytes>& second);

}  // namespace octavo::testing
