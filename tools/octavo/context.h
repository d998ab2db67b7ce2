// What several commands make of their arguments.

#pragma once

#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "graph/edit/import_options.h"
#include "quantizer/verify/verify.h"
#include "tools/octavo/arguments.h"

namespace octavo::cli {

// With these, reading a model fails if an output names a file of its weights.
ImportOptions MakeImportOptions(const Arguments& arguments);

// An Error if --signature is given and none of the models is of that signature.
void CheckSignature(const Arguments& arguments, std::initializer_list<const Model*> models);

// Reads the command's one model.
OwnedModel OpenModel(const Arguments& arguments, bool check_batch = true);

// The cores that the process may use, up to 8, unless --threads says otherwise.
int ThreadCount(const Arguments& arguments);

// The flags, over what `recorder` has recorded, or over `preprocessing` if that is not empty. Links
// refer to the inputs and outputs of `model`.
DataOptions MakeDataOptions(const Arguments& arguments, const Model& model, const Model& recorder,
                            std::string_view preprocessing = {});

// `samples` are those that any labels belong to.
VerifyOptions MakeVerifyOptions(const Arguments& arguments, const Model& model,
                                const DataOptions& data, const Samples* samples);

}  // namespace octavo::cli
