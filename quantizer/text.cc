#include "quantizer/text.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "quantizer/file.h"

namespace octavo {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::endian> Utf16Order(std::string_view start) {
  if (start.size() < 2) return {};
  if (start.starts_with("\xFE\xFF") || (start[0] == 0 && start[1] != 0)) return std::endian::big;
  if (start.starts_with("\xFF\xFE") || (start[0] != 0 && start[1] == 0)) return std::endian::little;
  return {};
}

std::string FromUtf16(std::string_view bytes, std::endian order) {
  const bool big_endian = order == std::endian::big;
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    uint32_t point = unit(at);
    if (point >> 10 == 0x36 && at + 3 < bytes.size()) {
      at += 2;
      point = 0x10000 + ((point & 1023) << 10) + (unit(at) & 1023);
    }
    const int tail =
        (point >= 0x80 ? 1 : 0) + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
    text += static_cast<char>((tail == 0 ? 0 : 0xFF80 >> tail) | point >> (6 * tail));
    for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> (6 * i) & 63));
  }
  return text;
}

std::string DecodeText(std::string_view bytes) {
  std::string wide;
  if (const auto order = Utf16Order(bytes)) bytes = wide = FromUtf16(bytes, *order);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] == '\r' && bytes.substr(i + 1).starts_with('\n')) continue;
    text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

std::string ReadText(const std::filesystem::path& path) {
  const AlignedBuffer bytes = ReadFile(path);
  return DecodeText({reinterpret_cast<const char*>(bytes.span().data()), bytes.size()});
}

std::string_view Trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string ToLower(std::string_view text) {
  std::string lower;
  for (const unsigned char letter : text) lower += static_cast<char>(std::tolower(letter));
  return lower;
}

std::string_view Nearest(std::string_view word, std::span<const std::string_view> choices) {
  const std::string lower = ToLower(word.substr(0, 100));
  return std::ranges::min(choices, {},
                          [&](std::string_view choice) { return EditDistance(lower, choice); });
}

}  // namespace octavo
