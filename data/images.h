// Image files, fitted to a model's input.

#pragma once

#include <vector>

#include "data/data_file.h"
#include "data/preprocessing.h"
#include "runtime/tensor.h"

namespace octavo {

// The input's values, in its own layout. Throws an Error.
std::vector<double> LoadImage(const DataFile& file, const TensorView& tensor,
                              const Preprocessing& steps);

}  // namespace octavo
