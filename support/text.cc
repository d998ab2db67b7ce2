#include "support/text.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "support/error.h"
#include "support/file.h"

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

std::string TextDecoder::Decode(std::string_view piece, bool last) {
  if (piece.empty() && !converter_) return {};
  UErrorCode status = U_ZERO_ERROR;
  if (!converter_) {
    int32_t mark = 0;
    const char* encoding = ucnv_detectUnicodeSignature(
        piece.data(), static_cast<int32_t>(std::min<size_t>(piece.size(), 8)), &mark, &status);
    converter_.reset(ucnv_open(encoding != nullptr ? encoding : "UTF-8", &status), ucnv_close);
    piece.remove_prefix(mark);
  }
  std::u16string units(piece.size() + 8, 0);  // With room for what the last piece left unfinished.
  char16_t* end = units.data();
  const char* from = piece.data();
  ucnv_toUnicode(converter_.get(), &end, units.data() + units.size(), &from, from + piece.size(),
                 nullptr, static_cast<UBool>(last), &status);
  if (U_FAILURE(status) != 0) throw Error("cannot decode the text: {}", u_errorName(status));
  std::string decoded;
  icu::UnicodeString(units.data(), static_cast<int32_t>(end - units.data())).toUTF8String(decoded);
  std::string text;
  for (const char letter : decoded) {
    if (!std::exchange(after_return_, letter == '\r') || letter != '\n')
      text += letter == '\r' ? '\n' : letter;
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

std::string ExtensionOf(const std::filesystem::path& path) {
  return ToLower(path.extension().string());
}

std::string_view Nearest(std::string_view word, std::span<const std::string_view> choices) {
  const std::string lower = ToLower(word.substr(0, 100));
  return std::ranges::min(choices, {},
                          [&](std::string_view choice) { return EditDistance(lower, choice); });
}

}  // namespace octavo
