// The lines of a text file, and their cells.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/data_file.h"

namespace octavo {

using Cells = std::vector<std::string>;

// Reads the file in pieces, whatever its encoding and line endings.
void ForEachLine(const DataFile& file, const std::function<void(std::string_view)>& visit);

// Spaces that separate cells may repeat. Empty cells at the end are dropped, unless "" is all there
// is: pandas writes a lone NaN so.
Cells SplitCells(std::string_view line, char separator);

}  // namespace octavo
