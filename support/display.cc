#include "support/display.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace octavo {
namespace {

// The length of the well-formed UTF-8 character at the start, or 0.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xC2 || lead > 0xF4 ? 0 : (lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4));
  if (length == 0 || text.size() < length) return 0;
  uint32_t point = lead & (0xFF >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    point = point << 6 | (text[i] & 63);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  return point < kSmallest[length] || point > 0x10FFFF || point >> 11 == 0x1B ? 0 : length;
}

size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char letter) { return (letter & 0xC0) != 0x80; });
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const bool control = length == 1 && (text[0] < ' ' || text[0] == 127);
    result += length == 0 ? "\xEF\xBF\xBD" : (control ? "?" : text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string Fixed(double value, int decimals) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, value);
  return text.data();
}

std::string Count(size_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string HumanBytes(int64_t bytes) {
  if (bytes < 10'000) return std::to_string(bytes) + " B";
  const auto value = static_cast<double>(bytes);
  return bytes < 1'000'000 ? Fixed(value / 1e3, 1) + " kB" : Fixed(value / 1e6, 1) + " MB";
}

void TextTable::Add(const std::vector<std::string>& cells) {
  constexpr size_t kWidest = 48;  // Long names keep their end, which says the most.
  std::vector<std::string>& row = rows_.emplace_back();
  for (std::string cell : cells) {
    if (row.empty() && cell.size() > kWidest) cell = "..." + cell.substr(cell.size() - kWidest + 3);
    row.push_back(Printable(cell));
  }
}

std::string TextTable::ToString() const {
  std::vector<size_t> widths(rows_[0].size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const bool right = rows_[0][i].starts_with('>');
      const std::string cell = row[i].substr(right && &row == rows_.data() ? 1 : 0);
      const std::string gap(widths[i] - Width(cell), ' ');
      text += "  " + (right ? gap + cell : cell + gap);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace octavo
