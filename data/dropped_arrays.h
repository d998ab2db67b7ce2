// Data that was made for a decoder's source, and still has its mask, positions or past.

#pragma once

#include "data/source.h"
#include "runtime/model.h"

namespace octavo {

// An Error if any such array says more than the tokens do. In a stream, positions run on.
void CheckDroppedArrays(const DataSource& data, const Model& model, bool stream);

}  // namespace octavo
