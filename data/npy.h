// NumPy's .npy format: any real numeric type, in either byte order and either memory order.

#pragma once

#include <string>
#include <string_view>

#include "data/array.h"
#include "data/data_file.h"

namespace octavo {

bool IsNpyFile(const DataFile& file);

// Throws an Error that names the file.
Array OpenNpy(const DataFile& file);

// What comes before the elements of a little-endian, row-major array.
std::string NpyHeader(ElementType type, const Extents& shape);

// Whether a file starts with such a header, which is spelt as NumPy's own are not.
inline constexpr size_t kWrittenHeaderLimit = 256;  // That many bytes are enough to tell.
bool IsWrittenNpy(std::string_view start);

}  // namespace octavo
