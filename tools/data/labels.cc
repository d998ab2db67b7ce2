#include "tools/data/labels.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "quantizer/error.h"
#include "tools/data/folder.h"
#include "tools/data/npy.h"
#include "tools/data/npz.h"
#include "tools/data/table.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

std::vector<double> FromSubfolders(const fs::path& folder, const ClassLayout& layout) {
  std::vector<std::string> names;
  for (const fs::path& file : ListSampleFiles(folder)) {
    const fs::path relative = file.lexically_relative(folder);
    if (!relative.has_parent_path())
      throw Error("{}: it is in no subfolder, so it has no class", file.string());
    names.push_back(relative.begin()->string());
  }
  const std::set<std::string> classes(names.begin(), names.end());
  const bool numbered = std::ranges::all_of(
      classes, [](const std::string& name) { return ParseNumber(name, false).has_value(); });
  if (!numbered && std::ssize(classes) != layout.classes()) {
    throw Error(
        "{}: it has {} subfolders and the model {} classes, so which is which is unclear; name "
        "them by class number",
        folder.string(), classes.size(), layout.classes());
  }
  std::vector<double> labels;
  for (const std::string& name : names) {
    labels.push_back(numbered
                         ? *ParseNumber(name, false)
                         : static_cast<double>(std::distance(classes.begin(), classes.find(name))));
  }
  return labels;
}

Array OpenLabelArray(const DataFile& file, const ClassLayout& layout, int64_t count) {
  if (IsNpyFile(file)) return OpenNpy(file);
  if (IsNpzFile(file)) {
    const NpzReader archive(file);
    if (archive.keys().size() == 1) return archive.Open(archive.keys()[0]);
    if (archive.contains("labels")) return archive.Open("labels");
    throw Error("{}: it has {} arrays, and none is named 'labels'", file.name(),
                archive.keys().size());
  }
  // A comma between two digits is a decimal point only if it cannot separate two classes or
  // samples.
  const Table table = ReadTable(file, layout.classes() == 2 || count == 2 ? 2 : 1);
  return {table.values, 0, {'f', 8}, {table.rows, table.columns}};
}

std::vector<double> FromFile(const fs::path& path, const ClassLayout& layout, int64_t count) {
  const Array array = OpenLabelArray(DataFile::Open(path), layout, count);
  const int32_t classes = layout.classes();
  if (array.elements() == count) return array.ReadNumbers(0, count);
  if (array.elements() != count * classes || array.shape().back() != classes) {
    throw Error("{}: it has shape {}, expected {} labels, or as many one-hot rows of {}",
                array.name(), ToString(array.shape()), count, classes);
  }
  std::vector<double> labels;
  for (int64_t row = 0; row < count; ++row) {
    const std::vector<double> scores = array.ReadNumbers(row * classes, classes);
    const auto best = std::ranges::max_element(scores);
    if (std::ranges::count(scores, *best) != 1)
      throw Error("{}: row {} does not pick one class", array.name(), row);
    labels.push_back(static_cast<double>(best - scores.begin()));
  }
  return labels;
}

}  // namespace

std::vector<int64_t> ReadLabels(const fs::path& path, const ClassLayout& layout, size_t samples) {
  const auto count = static_cast<int64_t>(samples) * layout.rows;
  std::error_code ignored;
  const std::vector<double> numbers = fs::is_directory(path, ignored)
                                          ? FromSubfolders(path, layout)
                                          : FromFile(path, layout, count);
  if (std::ssize(numbers) != count)
    throw Error("{}: it gives {} labels, expected {}", path.string(), numbers.size(), count);
  std::vector<int64_t> labels;
  for (const double number : numbers) {
    if (number != std::round(number) || number < 0 || number >= layout.classes()) {
      throw Error("{}: label {} is {}, expected a class from 0 to {}", path.string(), labels.size(),
                  number, layout.classes() - 1);
    }
    labels.push_back(static_cast<int64_t>(number));
  }
  return labels;
}

void CheckSameFiles(const fs::path& labels, const fs::path& samples) {
  std::error_code ignored;
  if (!fs::is_directory(labels, ignored) || !fs::is_directory(samples, ignored)) return;
  const std::vector<fs::path> labelled = ListSampleFiles(labels);
  const std::vector<fs::path> files = ListSampleFiles(samples);
  const auto [label, file] =
      std::ranges::mismatch(labelled, files, {}, &fs::path::stem, &fs::path::stem);
  if (label != labelled.end() && file != files.end()) {
    throw Error("{}: it would give its class to {}; take the samples from the same folder",
                label->string(), file->string());
  }
}

}  // namespace octavo
