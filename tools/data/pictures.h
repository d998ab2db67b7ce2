// Picture files, fitted to a model's input.

#pragma once

#include <vector>

#include "runtime/tensor.h"
#include "tools/data/data_file.h"
#include "tools/data/preprocessing.h"

namespace octavo {

// The input's values, in its own layout. Throws an Error.
std::vector<double> LoadPicture(const DataFile& file, const TensorView& tensor,
                                const Preprocessing& steps);

}  // namespace octavo
