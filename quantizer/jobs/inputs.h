// What several jobs make of their options.

#pragma once

#include "quantizer/jobs/jobs.h"

namespace octavo::jobs {

void RequireData(const DataSource& data);

int ThreadCount(const Options& options);
void Warn(const Options& options, const std::vector<std::string>& warnings);

// The options, over what `recorder` has recorded, or over `preprocessing` if that is not empty.
// Links refer to the inputs and outputs of `model`.
DataOptions MakeDataOptions(const Options& options,
                            std::initializer_list<const DataSource*> sources, const Model& model,
                            const Model& recorder, std::string_view preprocessing = {});

// Any labels belong to `samples`, which came from `source`.
VerifyOptions MakeVerifyOptions(const Options& options, const Criteria& criteria,
                                const Model& model, const Streaming& streaming,
                                const DataSource& source, const Samples* samples);

}  // namespace octavo::jobs
