#include "tools/data/picture_check.h"

#include <stb/stb_image.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <set>
#include <string>

#include "quantizer/error.h"

namespace octavo {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 27;
constexpr int kMaxScans = 256;  // Each takes a pass over the whole picture. Encoders write a dozen.

void Require(bool condition) {
  if (!condition) throw Error("the picture is cut short or damaged");
}

std::string_view Take(std::string_view& rest, size_t count) {
  Require(count <= rest.size());
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

size_t TakeNumber(std::string_view& rest, size_t bytes) {
  size_t number = 0;
  for (const char byte : Take(rest, bytes)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// Each is named by a byte: 0 for DC or 1 for AC, then an index.
void ReadHuffmanTables(std::string_view segment, std::set<size_t>& tables) {
  while (!segment.empty()) {
    tables.insert(TakeNumber(segment, 1));
    size_t codes = 0;
    for (const char count : Take(segment, 16)) codes += static_cast<uint8_t>(count);
    Require(codes < 256);
    Take(segment, codes);
  }
}

void CheckScan(std::string_view segment, bool progressive, const std::set<size_t>& tables) {
  std::string_view components = Take(segment, 2 * TakeNumber(segment, 1));
  const bool has_dc = TakeNumber(segment, 2) >> 8 == 0;
  const bool refines = TakeNumber(segment, 1) >> 4 != 0;
  while (!components.empty()) {
    const size_t indices = TakeNumber(components, 2) & 255;
    if ((has_dc && !refines && !tables.contains(indices >> 4)) ||
        ((!has_dc || !progressive) && !tables.contains(16 + indices % 16))) {
      throw Error("the picture lacks its Huffman tables, as frames of Motion JPEG do");
    }
  }
}

// The decoder overruns its arrays for a table of too many codes, and for one that is never given.
void CheckJpeg(std::string_view rest) {
  enum : uint8_t {
    kProgressive = 0xC2,
    kHuffman = 0xC4,
    kRestart = 0xD0,
    kEnd = 0xD9,
    kScan = 0xDA
  };
  std::set<size_t> tables;
  bool progressive = false;
  int scans = 0;
  while (true) {
    Take(rest, rest.find('\xFF'));
    Take(rest, rest.find_first_not_of('\xFF'));
    const size_t marker = TakeNumber(rest, 1);
    if (marker == kEnd) return Require(scans > 0);
    if (marker == 0 || (marker >= kRestart && marker < kEnd)) continue;  // These have no length.
    const std::string_view segment = Take(rest, TakeNumber(rest, 2) - 2);
    progressive = progressive || marker == kProgressive;
    if (marker == kHuffman) ReadHuffmanTables(segment, tables);
    if (marker != kScan) continue;
    if (++scans > kMaxScans) throw Error("the picture exceeds the limit of {} scans", kMaxScans);
    CheckScan(segment, progressive, tables);
  }
}

// The decoder unpacks all the data there is, however few pixels need it.
void CheckPng(std::string_view rest, int64_t pixels) {
  std::string packed;
  auto* unpack = stbi_zlib_decode_buffer;
  Take(rest, 8);
  while (true) {
    const size_t length = TakeNumber(rest, 4);
    const std::string_view type = Take(rest, 4);
    if (type == "IEND") break;
    if (type == "CgBI") unpack = stbi_zlib_decode_noheader_buffer;  // Apple's variant.
    const std::string_view content = Take(rest, length + 4).substr(0, length);
    if (type == "IDAT") packed += content;
  }
  if (packed.size() < 1 << 16) return;  // Too little to do harm.
  // Eight bytes for a pixel and one for its row, with room for encoders that pad.
  const auto size = static_cast<int>(9 * pixels + 4096);
  const auto unpacked = std::make_unique_for_overwrite<char[]>(size);
  Require(unpack(unpacked.get(), size, packed.data(), static_cast<int>(packed.size())) >= 0);
}

}  // namespace

void CheckPicture(std::string_view file) {
  const bool png = file.starts_with("\x89PNG");
  const bool jpeg = file.starts_with("\xFF\xD8");
  if (!png && !jpeg && !file.starts_with("BM")) throw Error("not a PNG, JPEG or BMP picture");
  if (jpeg) CheckJpeg(file);
  int width = 0;
  int height = 0;
  Require(stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                                static_cast<int>(file.size()), &width, &height, nullptr) != 0);
  const int64_t pixels = std::abs(int64_t{width} * height);
  if (pixels > kMaxPixels)
    throw Error("{} by {} pixels exceed the limit of {}", width, height, kMaxPixels);
  // The decoder makes up pixels that are missing. Each takes at least a bit, which deflate may
  // shrink 1032-fold, and in a JPEG each block of 64 does.
  Require(pixels > 0 && pixels / (8 * (png ? 1032 : (jpeg ? 64 : 1))) <= std::ssize(file));
  if (png) CheckPng(file, pixels);
}

}  // namespace octavo
