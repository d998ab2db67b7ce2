#include "tools/data/cells.h"

#include "quantizer/error.h"
#include "quantizer/text.h"

namespace octavo {

void ForEachLine(const DataFile& file, const std::function<void(std::string_view)>& visit) {
  constexpr size_t kPiece = 1 << 20;
  const std::optional<std::endian> wide = Utf16Order(file.ReadText(0, 2));
  std::string pending;
  for (uint64_t offset = 0; offset < file.size();) {
    const std::string piece = file.ReadText(offset, kPiece);
    offset += piece.size();
    pending += wide ? FromUtf16(piece, *wide) : piece;
    if (pending.find('\0') != std::string::npos) throw Error("it is not text in UTF-8 or UTF-16");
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
  if (Trim(line) == R"("")") return cells;
  while (!cells.empty() && Trim(cells.back()).empty()) cells.pop_back();
  return cells;
}

}  // namespace octavo
