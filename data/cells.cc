#include "data/cells.h"

#include <csv.h>

#include <memory>

#include "support/error.h"
#include "support/text.h"

namespace octavo {

void ForEachLine(const DataFile& file, const std::function<void(std::string_view)>& visit) {
  constexpr size_t kPiece = 1 << 20;
  TextDecoder decoder;
  std::string pending;
  const uint64_t size = file.size();
  for (uint64_t offset = 0; offset < size; offset += kPiece) {
    const std::string text = decoder.Decode(file.ReadText(offset, kPiece), offset + kPiece >= size);
    if (text.find('\0') != std::string::npos)
      throw Error("it is not text in UTF-8, nor in UTF-16 with a byte-order mark");
    const std::vector<std::string_view> lines = Split(text, '\n');
    for (size_t i = 0; i + 1 < lines.size(); ++i) {
      visit(pending += lines[i]);
      pending.clear();
    }
    pending += lines.back();
  }
  if (!pending.empty()) visit(pending);
}

Cells SplitCells(std::string_view line, char separator) {
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  Cells cells;
  const auto add = [](void* text, size_t size, void* to) {
    static_cast<Cells*>(to)->emplace_back(std::string_view(static_cast<char*>(text), size));
  };
  if (csv_parse(&parser, line.data(), line.size(), add, nullptr, &cells) != line.size())
    throw Error("cannot split a line into cells: {}", csv_strerror(csv_error(&parser)));
  csv_fini(&parser, add, nullptr, &cells);
  if (Trim(line) == R"("")") return cells;
  if (separator == ' ') std::erase(cells, "");
  while (!cells.empty() && Trim(cells.back()).empty()) cells.pop_back();
  return cells;
}

}  // namespace octavo
