// The part of text.h that needs ICU, so that a program which reads no text need not link that.

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace octavo {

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

}  // namespace octavo
