// Text as people save and type it.

#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct UConverter;

namespace octavo {

// Turns a file's bytes into UTF-8, piece by piece. They are UTF-8 unless a byte-order mark says
// otherwise, and those that are not valid become U+FFFD.
class TextDecoder {
 public:
  // Every line ending becomes "\n".
  std::string Decode(std::string_view piece, bool last);

 private:
  std::shared_ptr<UConverter> converter_;
  bool after_return_ = false;
};

inline std::string DecodeText(std::string_view bytes) { return TextDecoder().Decode(bytes, true); }
std::string ReadText(const std::filesystem::path& path);

// Without the spaces, tabs and non-breaking spaces at either end.
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string ToLower(std::string_view text);
std::string ExtensionOf(const std::filesystem::path& path);  // In lower case, with its dot.

// The choice that takes the fewest edits to reach. There is at least one.
std::string_view Nearest(std::string_view word, std::span<const std::string_view> choices);

// In ASCII, whatever the locale.
inline bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

}  // namespace octavo
