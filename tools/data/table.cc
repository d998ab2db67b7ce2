#include "tools/data/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "quantizer/error.h"
#include "quantizer/text.h"

namespace octavo {
namespace {

using Cells = std::vector<std::string>;

// UTF-16 is decoded whole. Anything else is read in pieces, whatever its line endings.
void ForEachLine(const DataFile& file, const std::function<void(std::string_view)>& visit) {
  constexpr size_t kPiece = 1 << 20;
  const std::string start = file.ReadText(0, 4);
  const bool wide = start.find('\0') != std::string::npos || start.starts_with("\xFF\xFE") ||
                    start.starts_with("\xFE\xFF");
  std::string pending;
  for (uint64_t offset = 0; offset < file.size();) {
    const std::string piece = file.ReadText(offset, wide ? file.size() : kPiece);
    offset += piece.size();
    pending += piece;
    const bool last = offset >= file.size() || piece.empty();
    size_t end = pending.size();
    if (!last) {
      end = pending.find_last_of('\n');
      if (end == std::string::npos) end = pending.find_last_of('\r', pending.size() - 2);
      if (end++ == std::string::npos) continue;
    }
    std::string text = DecodeText(std::string_view(pending).substr(0, end));
    if (text.ends_with('\n')) text.pop_back();
    for (const std::string_view line : Split(text, '\n')) visit(line);
    pending.erase(0, end);
    if (last) return;
  }
}

// Empty cells at the end are dropped.
Cells SplitCells(std::string_view line, char separator) {
  Cells cells(1);
  bool quoted = false;
  for (const char letter : Trim(line).empty() || separator == ' ' ? Trim(line) : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter != separator || quoted) {
      cells.back() += letter;
    } else if (separator != ' ' || !cells.back().empty()) {
      cells.emplace_back();
    }
  }
  while (!cells.empty() && Trim(cells.back()).empty()) cells.pop_back();
  return cells;
}

char SeparatorOf(std::string_view line, int64_t expected_columns) {
  for (const char candidate : {'\t', ';'}) {
    if (line.find(candidate) != std::string_view::npos) return candidate;
  }
  if (expected_columns == 1 && std::ranges::count(line, ',') <= 1 && !line.ends_with(','))
    return ';';
  return line.find(',') != std::string_view::npos ? ',' : ' ';
}

// The names that pandas gives to columns that have none.
bool CountsColumns(const std::vector<double>& row) {
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] != static_cast<double>(i)) return false;
  }
  return row.size() >= 3;
}

class TableReader {
 public:
  TableReader(const DataFile& file, int64_t expected_columns)
      : table_{DataFile::Scratch(file.name())}, expected_(expected_columns) {}

  void Add(std::string_view line) {
    ++line_;
    if (Trim(line).starts_with('#')) return;
    if (table_.rows == 0) separator_ = SeparatorOf(line, expected_);
    const Cells cells = SplitCells(line, separator_);
    std::vector<double> row;
    for (const std::string& cell : cells) {
      if (const std::optional<double> number = ParseNumber(cell, /*decimal_comma=*/true))
        row.push_back(*number);
    }
    if (cells.empty()) return;
    // Mostly words make a header. Mostly numbers make a row, even a faulty one.
    if (table_.rows == 0 && (2 * row.size() < cells.size() || row.empty() ||
                             (row.size() < cells.size() && std::ssize(cells) < expected_)))
      return;
    if (row.size() < cells.size()) {
      const auto bad = std::ranges::find_if(
          cells, [](const std::string& cell) { return !ParseNumber(cell, true); });
      throw Error("line {}, column {}: found '{}', expected a number", line_,
                  bad - cells.begin() + 1, Trim(*bad).substr(0, 40));
    }
    if (table_.rows == 0) {
      table_.columns = std::ssize(row);
      counted_ = CountsColumns(row) ? line_ : 0;
    }
    if (std::ssize(row) != table_.columns) {
      throw Error("line {} has {} values, but the rows before it have {}", line_, row.size(),
                  table_.columns);
    }
    const auto bad = std::ranges::find_if(row, [](double value) { return !std::isfinite(value); });
    if (bad != row.end())
      throw Error("line {}, column {} is {}", line_, bad - row.begin() + 1,
                  std::isnan(*bad) ? "NaN" : "an infinity");
    if (counted_ != 0 &&
        std::ranges::any_of(row, [](double value) { return value != std::round(value); })) {
      throw Error(
          "line {} counts 0, 1, 2..., so it could be a header or a sample; if a header, remove it "
          "or start it with #",
          counted_);
    }
    table_.values.Append(std::as_bytes(std::span(row)));
    ++table_.rows;
  }

  Table Finish() {
    if (table_.rows == 0) throw Error("it holds no row of numbers");
    return table_;
  }

 private:
  Table table_;
  int64_t expected_;
  int64_t line_ = 0;
  int64_t counted_ = 0;
  char separator_ = ',';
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
