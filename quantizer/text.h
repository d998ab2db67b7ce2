// Text as people save and type it.

#pragma once

#include <bit>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// Empty unless a text that starts so is UTF-16.
std::optional<std::endian> Utf16Order(std::string_view start);
std::string FromUtf16(std::string_view bytes, std::endian order);

// UTF-8 without a byte-order mark and with "\n" for every line ending, from UTF-8 or UTF-16.
std::string DecodeText(std::string_view bytes);
std::string ReadText(const std::filesystem::path& path);

// Without the spaces, tabs and non-breaking spaces at either end.
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string ToLower(std::string_view text);

// The choice that takes the fewest edits to reach. There is at least one.
std::string_view Nearest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace octavo
