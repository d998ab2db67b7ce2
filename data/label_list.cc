#include "data/label_list.h"

#include <algorithm>
#include <map>

#include "data/cells.h"
#include "data/file_kinds.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

struct Row {
  int64_t line;
  std::string extension;
  std::string label;
};
using Rows = std::multimap<std::string, Row>;  // By the Reversed name, without its extension.

// "c/b/a/" for "a/b/c", so that paths that end alike are neighbours in order.
std::string Reversed(const fs::path& path) {
  std::vector<fs::path> parts(path.begin(), path.end());
  std::ranges::reverse(parts);
  std::string text;
  for (const fs::path& part : parts) {
    if (!part.has_root_directory()) text += part.string() + '/';
  }
  return text;
}

bool IsFileName(const std::string& cell) { return FormatOfExtension(cell) != DataFormat::kUnknown; }

Cells CellsOf(std::string_view line) {
  const auto split = [&]() -> Cells {
    for (const char separator : {'\t', ';', ','}) {
      if (Cells cells = SplitCells(line, separator); cells.size() > 1) return cells;
    }
    // Either the name or the class may have spaces of its own.
    const std::string_view text = Trim(line);
    for (size_t at = text.find(' '); at != std::string_view::npos; at = text.find(' ', at + 1)) {
      const std::string name(text.substr(0, at));
      if (IsFileName(name)) return {name, std::string(text.substr(at))};
    }
    return SplitCells(line, ' ');
  };
  Cells cells = split();
  for (std::string& cell : cells) cell = std::string(Trim(cell));
  return cells;
}

// Gives those with an extension, if there are any.
Rows ReadRows(const DataFile& list) {
  Rows whole;
  Rows bare;
  int64_t line = 0;
  bool indexed = false;  // pandas and R number the rows, in a column without a name.
  ForEachLine(list, [&](std::string_view text) {
    ++line;
    Cells cells = CellsOf(text);
    if (cells.size() == 3 && cells[0].empty()) indexed = true;
    if (cells.size() == 3 && indexed) cells.erase(cells.begin());
    const bool named = std::ranges::any_of(cells, IsFileName);
    if (Trim(text).starts_with('#') || (!named && cells.size() != 2)) return;
    if (cells.size() != 2) {
      throw Error("line {} has {} cells, expected a file's name and its class", line, cells.size());
    }
    if (named && !IsFileName(cells[0])) std::swap(cells[0], cells[1]);
    std::ranges::replace(cells[0], '\\', '/');
    fs::path name = fs::path(cells[0]).lexically_normal();
    const Row row{line, named ? ExtensionOf(name) : "", cells[1]};
    if (named) name.replace_extension();
    (named ? whole : bare).emplace(Reversed(name), row);
  });
  return whole.empty() ? bare : whole;
}

// The row that has most of the file's path, or null. Above the folder they may differ, since it may
// have been moved.
const Row* FindRow(const Rows& rows, const fs::path& folder, const fs::path& file) {
  const std::string extension = ExtensionOf(file);
  const size_t inside = Reversed(fs::path(file).replace_extension()).size();
  for (std::string ending = Reversed((folder / file).replace_extension()); !ending.empty();
       ending.resize(ending.rfind('/', ending.size() - 2) + 1)) {
    const Row* found = nullptr;
    for (auto next = rows.lower_bound(ending); next != rows.end(); ++next) {
      const auto& [name, row] = *next;
      if (ending.size() < inside ? name != ending : !name.starts_with(ending)) break;
      if (!row.extension.empty() && row.extension != extension) continue;
      if (found == nullptr) found = &row;
      if (row.label != found->label) {
        throw Error("lines {} and {} give {} different classes", found->line, row.line,
                    file.string());
      }
    }
    if (found != nullptr) return found;
  }
  return nullptr;
}

std::optional<NamedClasses> Match(const Rows& rows, const fs::path& folder,
                                  std::span<const fs::path> files) {
  if (rows.empty()) return {};
  const bool bare = rows.begin()->second.extension.empty();
  // One-hot rows of two classes start with 0 or 1, which two files could be named.
  const auto is_listed = [&](const fs::path& file) {
    const std::string ending = Reversed(file.stem());
    const auto row = rows.lower_bound(ending);
    return row != rows.end() && row->first.starts_with(ending);
  };
  if (bare && (files.size() <= 2 || !std::ranges::all_of(files, is_listed))) return {};
  NamedClasses classes;
  std::map<int64_t, fs::path> used;  // By line.
  for (const fs::path& file : files) {
    const Row* row = FindRow(rows, folder, file);
    if (row == nullptr) throw Error("no line gives the class of {}", file.string());
    if (const auto [other, fresh] = used.emplace(row->line, file); !fresh) {
      throw Error("line {} could mean {} or {}; give more of the path", row->line,
                  other->second.string(), file.string());
    }
    classes.of_files.push_back(row->label);
  }
  int64_t first_line = INT64_MAX;
  for (const auto& [name, row] : rows) first_line = std::min(first_line, row.line);
  for (const auto& [name, row] : rows) {
    const bool header = bare && row.line == first_line && !used.contains(row.line);
    if (!header) classes.all.insert(row.label);
  }
  return classes;
}

}  // namespace

std::optional<NamedClasses> ReadLabelList(const DataFile& list, const fs::path& folder,
                                          std::span<const fs::path> files) {
  return WithContext(list.name(), [&] {
    return Match(ReadRows(list), fs::absolute(folder).lexically_normal(), files);
  });
}

}  // namespace octavo
