#include "data/folder.h"

#include <algorithm>
#include <set>

#include "data/file_kinds.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// Takes the digits at the start, and gives them without leading zeros.
std::string_view TakeNumber(std::string_view& text) {
  std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  while (digits.size() > 1 && digits[0] == '0') digits.remove_prefix(1);
  return digits;
}

bool IsUnreadableMedia(const fs::path& file) {
  static const std::set<std::string> kExtensions = {
      ".avif", ".gif", ".heic", ".jxl", ".pgm", ".ppm", ".tif", ".tiff", ".aac", ".m4a", ".wma"};
  return kExtensions.contains(ExtensionOf(file));
}

// In natural order, without hidden files.
std::vector<fs::path> ListFiles(const fs::path& folder, bool (*wanted)(const fs::path&)) {
  std::vector<fs::path> files;
  std::vector<fs::path> above = {folder};  // The folders that lead to the entry.
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink, error),
       end;
       !error && entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    const std::string name = path.filename().string();
    std::error_code ignored;
    if (name.starts_with('.') || name == "__MACOSX" || entry.depth() > 16) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory(ignored)) {
      above.resize(entry.depth() + 1);
      const auto is_same = [&](const fs::path& other) {
        return fs::equivalent(path, other, ignored);
      };
      if (std::ranges::any_of(above, is_same)) entry.disable_recursion_pending();
      above.push_back(path);
    } else if (wanted(path)) {
      files.push_back(path);
    }
  }
  if (error) throw Error("{}: cannot list it: {}", folder.string(), error.message());
  std::ranges::sort(files, NaturalLess,
                    [](const fs::path& file) -> std::string_view { return file.native(); });
  return files;
}

}  // namespace

bool NaturalLess(std::string_view a, std::string_view b) {
  const bool plainly_less = a < b;
  while (!a.empty() && !b.empty()) {
    if (IsDigit(a[0]) && IsDigit(b[0])) {
      const std::string_view first = TakeNumber(a);
      const std::string_view second = TakeNumber(b);
      if (first != second) return std::pair(first.size(), first) < std::pair(second.size(), second);
    } else if (a[0] != b[0]) {
      return a.substr(0, 1) < b.substr(0, 1);
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.size() == b.size() ? plainly_less : a.empty();
}

std::vector<fs::path> ListSampleFiles(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) return {folder};
  std::vector<fs::path> files = ListFiles(folder, [](const fs::path& file) {
    return FormatOfExtension(file) != DataFormat::kUnknown || IsUnreadableMedia(file);
  });
  const auto is_media = [](const fs::path& file) {
    return FormatOfExtension(file) == DataFormat::kImage ||
           FormatOfExtension(file) == DataFormat::kSound;
  };
  if (std::ranges::none_of(files, is_media) && std::ranges::any_of(files, [](const fs::path& file) {
        return FormatOfExtension(file) == DataFormat::kNumPy ||
               FormatOfExtension(file) == DataFormat::kRaw;
      })) {
    std::erase_if(files, IsUnreadableMedia);  // Beside arrays, it is only an illustration.
  }
  if (const auto unreadable = std::ranges::find_if(files, IsUnreadableMedia);
      unreadable != files.end()) {
    throw Error("{}: this format is not read; convert it, or move it out of {} ({} such in all)",
                unreadable->string(), folder.string(),
                std::ranges::count_if(files, IsUnreadableMedia));
  }
  // Beside other samples, a table is a list of labels or of credits.
  const auto is_table = [](const fs::path& file) {
    return FormatOfExtension(file) == DataFormat::kTable;
  };
  if (!std::ranges::all_of(files, is_table)) std::erase_if(files, is_table);
  if (files.empty())
    throw Error("{}: the folder holds no samples ({})", folder.string(), kKnownFormats);
  return files;
}

}  // namespace octavo
