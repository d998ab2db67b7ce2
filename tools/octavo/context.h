// What several commands make of their arguments.

#pragma once

#include <string_view>
#include <vector>

#include "quantizer/graph/input_shapes.h"
#include "quantizer/verify/verify.h"
#include "tools/data/samples.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

std::vector<InputShape> InputShapes(const Arguments& arguments);

// All cores, up to 8, unless --threads says otherwise.
int ThreadCount(const Arguments& arguments);

// The flags, over what `recorder` has recorded, or over `preprocessing` if that is not empty. Links
// refer to the inputs and outputs of `model`.
DataOptions MakeDataOptions(const Arguments& arguments, const Model& model, const Model& recorder,
                            std::string_view preprocessing = {});

// `samples` are those that any labels belong to.
VerifyOptions MakeVerifyOptions(const Arguments& arguments, const Model& model,
                                const DataOptions& data, const Samples* samples);

}  // namespace octavo::cli
