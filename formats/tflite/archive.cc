#include "formats/tflite/archive.h"

#include <zip.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

namespace octavo::tflite {
namespace {

template <typename T>
T Load(std::string_view bytes, size_t at) {
  T value;
  std::memcpy(&value, &bytes[at], sizeof value);
  return value;
}

// Where an archive starts in its file, and where its offsets are. libzip tells neither.
struct Layout {
  size_t start;
  uint32_t start_offset;  // What those offsets call the start.
  std::vector<size_t> offset_fields;
};

// A directory of entries is followed by an end record, and that by a comment of up to 64 KiB.
std::optional<Layout> FindLayout(std::string_view file) {
  constexpr size_t kEndBytes = 22;
  constexpr size_t kEntryBytes = 46;
  const size_t tail = file.size() - std::min<size_t>(file.size(), kEndBytes + UINT16_MAX);
  const size_t found = file.substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos || tail + found + kEndBytes > file.size()) return {};
  const size_t end = tail + found;
  const auto directory_bytes = Load<uint32_t>(file, end + 12);
  const auto directory_offset = Load<uint32_t>(file, end + 16);
  if (directory_bytes > end || end + kEndBytes + Load<uint16_t>(file, end + 20) > file.size())
    return {};
  const size_t directory = end - directory_bytes;
  Layout layout{0, directory_offset, {end + 16}};
  for (size_t at = directory; at < end;) {
    if (at + kEntryBytes > end || !file.substr(at).starts_with("PK\1\2")) return {};
    layout.offset_fields.push_back(at + 42);
    layout.start_offset = std::min(layout.start_offset, Load<uint32_t>(file, at + 42));
    // Its name, extra fields and comment follow.
    at += kEntryBytes + Load<uint16_t>(file, at + 28) + Load<uint16_t>(file, at + 30) +
          Load<uint16_t>(file, at + 32);
  }
  if (directory_offset - layout.start_offset > directory) return {};
  layout.start = directory - (directory_offset - layout.start_offset);
  return layout;
}

// The archive in `file`, as it must be to start at `position`.
std::string MoveArchive(std::string_view file, size_t position) {
  const std::optional<Layout> layout = FindLayout(file);
  if (!layout) return {};
  std::string archive(file.substr(layout->start));
  for (const size_t field : layout->offset_fields) {
    const auto moved =
        static_cast<uint32_t>(Load<uint32_t>(file, field) - layout->start_offset + position);
    std::memcpy(&archive[field - layout->start], &moved, sizeof moved);
  }
  return archive;
}

}  // namespace

std::string DetachArchive(std::span<const std::byte> file) {
  return MoveArchive({reinterpret_cast<const char*>(file.data()), file.size()}, 0);
}

void AttachArchive(std::string archive, Bytes& file) {
  archive = MoveArchive(archive, file.size());
  const auto bytes = std::as_bytes(std::span(archive));
  file.insert(file.end(), bytes.begin(), bytes.end());
}

std::optional<std::string> ReadEntry(const std::string& archive, const char* name, size_t limit) {
  zip_source_t* source = zip_source_buffer_create(archive.data(), archive.size(), 0, nullptr);
  const std::unique_ptr<zip_t, void (*)(zip_t*)> zip(
      zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!zip) {
    zip_source_free(source);
    return {};
  }
  zip_stat_t info;
  if (zip_stat(zip.get(), name, 0, &info) != 0 || info.size > limit) return {};
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen(zip.get(), name, 0),
                                                                zip_fclose);
  std::string text(info.size, '\0');
  if (!entry || zip_fread(entry.get(), text.data(), text.size()) != std::ssize(text)) return {};
  // Only a read that meets the end compares the checksum.
  if (char more = 0; zip_fread(entry.get(), &more, 1) != 0) return {};
  return text;
}

}  // namespace octavo::tflite
