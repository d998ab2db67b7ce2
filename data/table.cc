#include "data/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <regex>
#include <string>
#include <vector>

#include "data/cells.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

// What programs write where a number is missing or could not be computed.
bool IsMissingValue(std::string_view cell) {
  const std::string text = ToLower(Trim(cell));
  if (text.starts_with('#') && text.find(' ') == std::string::npos &&
      (text.ends_with('!') || text.ends_with('?')))
    return true;
  return std::ranges::count(std::initializer_list<std::string_view>{"", "-", "?", "na", "n/a",
                                                                    "#n/a", "#nv", "null", "none"},
                            text) > 0;
}

std::optional<double> ParseCell(std::string_view cell) {
  const std::string word = ToLower(Trim(cell));
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return ParseNumber(cell, /*decimal_comma=*/true);
}

bool IsNumber(std::string_view cell) { return ParseCell(cell).has_value(); }

// "2026-01-15", "15.1.26", "2026-01", "15 Jan 2026" or "January 15, 2026".
bool IsDate(std::string_view text) {
  static const std::regex kDate(
      R"(\d{1,4}([-./])\d{1,2}\1\d{1,4}|\d{4}-\d\d|)"
      R"((\d\d?\.? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? (\d\d?,? )?\d{4})");
  return text.size() < 32 && std::regex_match(ToLower(Trim(text)), kDate);
}

// As opposed to a number, even a faulty one.
bool IsWord(std::string_view cell) {
  cell = Trim(cell);
  if (cell.ends_with('%')) cell.remove_suffix(1);
  if (cell.starts_with('$')) cell.remove_prefix(1);
  const bool grouped = cell.find_first_not_of("0123456789+-.,") == std::string_view::npos;
  return !IsNumber(cell) && !IsMissingValue(cell) && (!grouped || IsDate(cell));
}

// The names that pandas gives to columns that have none, or to the two values of a bool.
bool CountsColumns(std::span<const std::string> cells) {
  if (std::ranges::equal(cells, Cells{"False", "True"})) return true;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (Trim(cells[i]) != std::to_string(i)) return false;
  }
  return true;
}

// pandas and R leave the column of row names without a name of its own.
bool HeadsRowNames(const Cells& header) {
  return header.size() >= 2 && Trim(header[0]).empty() &&
         std::ranges::none_of(header.begin() + 1, header.end(),
                              [](const std::string& cell) { return Trim(cell).empty(); });
}

// For a reason other than a decimal comma.
bool QuotesOnlyFirstCell(std::string_view line) {
  const size_t end = line.rfind('"');
  return line.starts_with('"') && line.find('"', 1) == end && end + 1 < line.size() &&
         line.find(',') > end;
}

// Tells decimal commas from those that separate thousands.
class DecimalMarks {
 public:
  // `usual` is whether the row's form is that of a country with decimal commas.
  void See(std::string_view number, int64_t line, bool usual) {
    const size_t comma = number.find(',');
    if (comma == std::string_view::npos) {
      if (point_.empty() && number.find('.') != std::string_view::npos)
        point_ = Place(number, line);
    } else {
      if (comma_.empty()) comma_ = Place(number, line);
      const size_t first = number.find_first_not_of("+-");
      decimal_ = decimal_ || usual || number.size() != comma + 4 || comma == first ||
                 comma > first + 3 || number[first] == '0';
    }
    if (!point_.empty() && !comma_.empty())
      throw Error("{} has a point and {} a comma; {}", point_, comma_, kAdvice);
  }

  void Finish() const {
    if (!comma_.empty() && !decimal_)
      throw Error("the comma in {} could mark decimals or thousands; {}", comma_, kAdvice);
  }

 private:
  static constexpr std::string_view kAdvice =
      "save the numbers with a decimal point, and no thousands separator";

  static std::string Place(std::string_view number, int64_t line) {
    return fmt::format("'{}' on line {}", number.substr(0, 40), line);
  }

  std::string point_;  // The first of each.
  std::string comma_;
  bool decimal_ = false;
};

class TableReader {
 public:
  TableReader(const DataFile& file, int64_t expected_columns)
      : table_{DataFile::Scratch(file.name())}, expected_(expected_columns) {}

  void Add(std::string_view line) {
    ++line_;
    const std::string_view text = Trim(line);
    if (text.starts_with('#') && !IsMissingValue(text.substr(0, text.find_first_of(",;\t "))))
      return;
    // A lone number above a header, such as a year, was a title.
    if (table_.rows == 1 && table_.columns == 1 && expected_ > 1) {
      const Cells cells = SplitCells(line, SeparatorOf(line));
      if (cells.size() > 1 && IsHeader(cells)) table_ = {DataFile::Scratch(table_.values.name())};
    }
    if (table_.rows == 0 && IsDate(text)) return;
    if (table_.rows == 0) separator_ = SeparatorOf(line);
    const Cells cells = SplitCells(line, separator_);
    if (cells.empty()) return;
    if (table_.rows == 0 && cells == Cells{""}) {
      empty_line_ = line_;
      return;
    }
    if (table_.rows == 0) {
      const Cells header = SplitCells(header_, separator_);
      skipped_ = HasRowName(text, cells, header) ? 1 : 0;
      if (skipped_ == 0 && IsHeader(cells)) {
        header_ = line;
        empty_line_ = 0;
        return;
      }
      if (empty_line_ != 0)
        throw Error("line {}: its cell is empty, expected a number", empty_line_);
      table_.columns = std::ssize(cells) - skipped_;
      if (skipped_ == 0 && header.size() != cells.size()) {
        table_.unheaded_line = line_;
        table_.starts_by_counting = CountsColumns(cells);
      }
    }
    AddRow(cells, separator_ == ';' && (line.find(';') != std::string_view::npos ||
                                        line.find('"') == std::string_view::npos));
  }

  Table Finish() {
    if (table_.rows == 0 && !header_.empty()) {
      throw Error("it holds no row of just numbers; the last is '{}'", header_.substr(0, 60));
    }
    if (table_.rows == 0) throw Error("it holds no row of numbers");
    marks_.Finish();
    return table_;
  }

 private:
  char SeparatorOf(std::string_view line) const {
    for (const char candidate : {'\t', ';'}) {
      if (line.find(candidate) != std::string_view::npos) return candidate;
    }
    // R's write.table parts cells with spaces, whatever its decimal mark.
    if (QuotesOnlyFirstCell(line) && Trim(line.substr(line.rfind('"') + 1)).find(',') != 0)
      return ' ';
    // In a single column a comma is a decimal one, unless the header has two columns.
    if (expected_ == 1 && std::ranges::count(line, ',') <= 1 && !line.ends_with(',') &&
        SplitCells(header_, ',').size() != 2 && !line.starts_with(",0"))
      return ';';
    return line.find(',') != std::string_view::npos ? ',' : ' ';
  }

  // Whether a first row of numbers starts with its name. R's write.table leaves that column out of
  // its header, quotes the names unless told not to, and by default counts the rows from 1.
  bool HasRowName(std::string_view text, const Cells& cells, const Cells& header) const {
    if (cells.size() < 2 || Trim(cells[0]).empty()) return false;
    if (header.size() == cells.size())
      return HeadsRowNames(header) && (IsNumber(cells[1]) || !IsHeader(cells));
    if (!std::all_of(cells.begin() + 1, cells.end(), IsNumber)) return false;
    const bool under_header = header.size() + 1 == cells.size();
    const bool one_too_many = std::ssize(cells) == expected_ + 1;
    if (QuotesOnlyFirstCell(text)) return under_header || (one_too_many && !IsWord(cells[0]));
    return under_header && one_too_many && (cells[0] == "1" || IsWord(cells[0]));
  }

  // Mostly words make a header. Mostly numbers make a row, even a faulty one.
  bool IsHeader(const Cells& cells) const {
    if (HeadsRowNames(cells) && CountsColumns(std::span(cells).subspan(1))) return true;
    const auto in_digits = [](std::string_view cell) {
      return ParseNumber(cell, true).has_value();
    };
    return std::ranges::any_of(cells, IsWord) &&
           (2 * std::ranges::count_if(cells, in_digits) < std::ssize(cells) ||
            std::ssize(cells) < expected_);
  }

  void AddRow(const Cells& cells, bool usual_comma) {
    std::vector<double> row;
    for (size_t column = skipped_; column < cells.size(); ++column) {
      const std::string_view cell = Trim(cells[column]);
      const std::optional<double> number = ParseCell(cell);
      if (!number) {
        throw Error("line {}, column {}: found '{}', expected a number", line_, column + 1,
                    cell.substr(0, 40));
      }
      if (!std::isfinite(*number)) {
        throw Error("line {}, column {} is {}", line_, column + 1,
                    std::isnan(*number) ? "NaN" : "an infinity");
      }
      marks_.See(cell, line_, usual_comma);
      row.push_back(*number);
    }
    if (std::ssize(row) != table_.columns) {
      throw Error("line {} has {} values, but the rows before it have {}", line_, row.size(),
                  table_.columns);
    }
    table_.values.Append(std::as_bytes(std::span(row)));
    ++table_.rows;
  }

  Table table_;
  int64_t expected_;
  int64_t line_ = 0;
  int64_t empty_line_ = 0;  // A lone empty cell: part of a title if a header follows.
  int64_t skipped_ = 0;     // Columns of row names.
  char separator_ = ',';
  std::string header_;  // The last line above the numbers.
  DecimalMarks marks_;
};

}  // namespace

std::optional<double> ParseNumber(std::string_view cell, bool decimal_comma) {
  std::string text(Trim(cell));
  if (text.starts_with("\xE2\x88\x92")) text.replace(0, 3, "-");  // The typographic minus.
  if (text.starts_with('+')) text.erase(0, 1);
  if (decimal_comma) std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return {};
  return value;
}

Table ReadTable(const DataFile& file, int64_t expected_columns) {
  TableReader reader(file, expected_columns);
  return WithContext(file.name(), [&] {
    ForEachLine(file, [&](std::string_view line) { reader.Add(line); });
    return reader.Finish();
  });
}

}  // namespace octavo
