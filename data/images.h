// Image files, fitted to a model's input.

#pragma once

#include <vector>

#include "data/data_file.h"
#include "data/preprocessing.h"
#include "runtime/tensor.h"

namespace octavo {

// The input's shape, with the image's own height and width along those axes that are open.
Shape FitOpenAxes(const DataFile& file, TensorView tensor);

// The input's values, in its own layout. Throws an Error.
std::vector<double> LoadImage(const DataFile& file, const TensorView& tensor,
                              const Preprocessing& steps);

}  // namespace octavo
