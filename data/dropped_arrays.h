// Data that was made for a decoder's source, and still has its mask, positions or past.

#pragma once

#include "data/dataset.h"
#include "runtime/model.h"

namespace octavo {

// Gives `tokens` back, without their padding if the options ask for that. An Error if any such
// array says more than those tokens do. In a stream, positions run on.
std::unique_ptr<InputSource> ApplyDroppedArrays(std::unique_ptr<InputSource> tokens,
                                                const DataSource& data, const Model& model,
                                                const DataOptions& options);

}  // namespace octavo
