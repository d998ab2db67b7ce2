// NumPy's .npy format: any real numeric type, in either byte order and either memory order.

#pragma once

#include <string>

#include "tools/data/array.h"
#include "tools/data/data_file.h"

namespace octavo {

bool IsNpyFile(const DataFile& file);

// Throws an Error that names the file.
Array OpenNpy(const DataFile& file);

// What comes before the elements of a little-endian, row-major array.
std::string NpyHeader(ElementType type, const Extents& shape);

}  // namespace octavo
