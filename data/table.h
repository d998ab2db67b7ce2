// Rows of numbers as spreadsheets and scripts save them.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "data/array.h"

namespace octavo {

struct Table {
  DataFile values;  // Doubles, row by row, in a scratch file.
  int64_t rows = 0;
  int64_t columns = 0;
  // The first row's line, if no header above it names the columns. It may then be the header
  // itself.
  int64_t unheaded_line = 0;
  bool starts_by_counting = false;  // That row is 0, 1, 2..., as pandas names columns.

  // As [rows, columns], less the first row if that is a header.
  Array ToArray(bool header) const {
    const int64_t skipped = header ? 1 : 0;
    return {values, skipped * columns * sizeof(double), {'f', 8}, {rows - skipped, columns}};
  }
};

// Cells are separated by tabs, semicolons, commas or spaces. A comma within a cell, or in a single
// column where `expected_columns` is 1, is a decimal point. True and false are 1 and 0. Titles and
// headers above the first row of numbers are passed over, as are blank rows and an unnamed column
// of row names. An Error names the line and column.
Table ReadTable(const DataFile& file, int64_t expected_columns);

std::optional<double> ParseNumber(std::string_view cell, bool decimal_comma);

}  // namespace octavo
