// Rows of numbers as spreadsheets and scripts save them.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tools/data/data_file.h"

namespace octavo {

struct Table {
  DataFile values;  // Doubles, row by row, in a scratch file.
  int64_t rows = 0;
  int64_t columns = 0;
};

// Cells are separated by tabs, semicolons, commas or spaces. A comma within a cell, or in a single
// column where `expected_columns` is 1, is a decimal point. Titles and headers above the first row
// of numbers are passed over, as are blank rows and an unnamed column of row names. An Error names
// the line and column.
Table ReadTable(const DataFile& file, int64_t expected_columns);

std::optional<double> ParseNumber(std::string_view cell, bool decimal_comma);

}  // namespace octavo
