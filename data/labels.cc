#include "data/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "data/folder.h"
#include "data/label_list.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/table.h"
#include "graph/compile/owned_model.h"
#include "graph/ir/metadata.h"
#include "support/error.h"
#include "support/text.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> RelativeSampleFiles(const fs::path& folder) {
  std::vector<fs::path> files = ListSampleFiles(folder);
  for (fs::path& file : files) file = file.lexically_relative(folder);
  return files;
}

// A folder's name often has underscores where a label has spaces.
std::string Comparable(std::string_view name) {
  std::string text = ToLower(name);
  std::ranges::replace(text, '_', ' ');
  return text;
}

// Nothing unless the model knows every name. Where it knows only some, an order would be a guess.
std::optional<std::vector<double>> ByLabelNames(const NamedClasses& classes,
                                                const ClassLayout& layout, const fs::path& path) {
  std::multimap<std::string, size_t> numbers;
  for (size_t i = 0; i < layout.names.size(); ++i) numbers.emplace(Comparable(layout.names[i]), i);
  const auto count = [&](const std::string& name) { return numbers.count(Comparable(name)); };
  if (std::ranges::none_of(classes.all, count)) return {};
  for (const std::string& name : classes.all) {
    if (count(name) == 1) continue;
    throw Error(
        "{}: the model has {} named '{}'; use the names that `octavo inspect --json` "
        "lists, or class numbers",
        path.string(), count(name) == 0 ? "no class" : "several classes", name);
  }
  std::vector<double> labels;
  for (const std::string& name : classes.of_files)
    labels.push_back(static_cast<double>(numbers.find(Comparable(name))->second));
  return labels;
}

// `kind` is what names the classes in `path`.
std::vector<double> Numbered(const NamedClasses& classes, const ClassLayout& layout,
                             const fs::path& path, std::string_view kind) {
  const bool numbered = std::ranges::all_of(
      classes.all, [](const std::string& name) { return ParseNumber(name, true).has_value(); });
  if (const auto labels = numbered ? std::nullopt : ByLabelNames(classes, layout, path))
    return *labels;
  if (!numbered && std::ssize(classes.all) != layout.classes()) {
    throw Error(
        "{}: it has {} {} and the model {} classes, so which is which is unclear; name them by "
        "class number",
        path.string(), classes.all.size(), kind, layout.classes());
  }
  const std::vector<std::string> sorted(classes.all.begin(), classes.all.end());
  std::vector<double> labels;
  for (const std::string& name : classes.of_files) {
    labels.push_back(
        numbered ? *ParseNumber(name, true)
                 : static_cast<double>(std::ranges::lower_bound(sorted, name) - sorted.begin()));
  }
  return labels;
}

void CheckSameFiles(const fs::path& labels, const fs::path& samples) {
  const std::vector<fs::path> labelled = ListSampleFiles(labels);
  const std::vector<fs::path> files = ListSampleFiles(samples);
  const auto [label, file] =
      std::ranges::mismatch(labelled, files, {}, &fs::path::stem, &fs::path::stem);
  if (label != labelled.end() && file != files.end()) {
    throw Error("{}: it would give its class to {}; take the samples from the same folder",
                label->string(), file->string());
  }
}

std::vector<double> FromSubfolders(const fs::path& folder, const ClassLayout& layout) {
  NamedClasses classes;
  for (const fs::path& file : RelativeSampleFiles(folder)) {
    if (!file.has_parent_path())
      throw Error("{}: it is in no subfolder, so it has no class", (folder / file).string());
    classes.of_files.push_back(file.begin()->string());
    classes.all.insert(file.begin()->string());
  }
  return Numbered(classes, layout, folder, "subfolders");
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
  // Their number tells whether a first row of 0, 1, 2... is a header.
  const auto fits = [&](int64_t rows) {
    return rows * table.columns == count || (rows == count && table.columns == layout.classes());
  };
  return table.ToArray(table.starts_by_counting && !fits(table.rows) && fits(table.rows - 1));
}

std::vector<double> FromArray(const Array& array, const ClassLayout& layout, int64_t count) {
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

// Labels by position were made for the files in some order, most often that of Python's sorted(),
// which compares strings by their bytes and paths by their parts. Such an order must not matter.
void CheckOrderIsClear(const fs::path& path, std::span<const double> labels, const fs::path& folder,
                       size_t samples) {
  const std::vector<fs::path> files = RelativeSampleFiles(folder);
  std::vector<size_t> by_parts(files.size());
  std::iota(by_parts.begin(), by_parts.end(), 0);
  std::vector<size_t> by_bytes = by_parts;
  std::ranges::sort(by_parts, {}, [&](size_t i) -> const fs::path& { return files[i]; });
  std::ranges::sort(by_bytes, {},
                    [&](size_t i) -> const std::string& { return files[i].native(); });
  const size_t rows = labels.size() / samples;
  const auto of = [&](size_t sample) { return labels.subspan(sample * rows, rows); };
  for (const std::vector<size_t>* order : {&by_bytes, &by_parts}) {
    for (size_t i = 0; i < files.size(); ++i) {
      const size_t other = (*order)[i];
      if (other == i || (files.size() == samples && std::ranges::equal(of(i), of(other)))) continue;
      throw Error(
          "{}: its labels go by position, and file {} of {} is {} in natural order but {} in "
          "sorted order; list each file's name with its class, or pad the numbers in the names "
          "with zeros",
          path.string(), i, folder.string(), files[i].string(), files[other].string());
    }
  }
}

std::vector<double> ReadNumbers(const DataSource& source, const ClassLayout& layout, int64_t count,
                                const fs::path& data) {
  std::error_code ignored;
  const fs::path& path = source.path;
  const bool of_files = fs::is_directory(data, ignored);
  if (fs::is_directory(path, ignored)) {
    if (of_files) CheckSameFiles(path, data);
    return FromSubfolders(path, layout);
  }
  const std::optional<DataFile> file =
      path.empty() ? std::nullopt : std::optional(DataFile::Open(path));
  if (of_files && file && !IsNpyFile(*file) && !IsNpzFile(*file)) {
    if (const auto classes = ReadLabelList(*file, data, RelativeSampleFiles(data)))
      return Numbered(*classes, layout, path, "names of classes");
  }
  std::vector<double> labels =
      FromArray(file ? OpenLabelArray(*file, layout, count) : source.batches.at(0).arrays.at(0),
                layout, count);
  if (of_files) CheckOrderIsClear(source.name, labels, data, count / layout.rows);
  return labels;
}

}  // namespace

std::vector<std::string> LabelNames(const Model& model, TensorId output) {
  std::string_view text =
      FindMetadata(model, std::string(kLabelNamesPrefix) + model.tensor(output).name);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // A byte-order mark.
  std::vector<std::string> names;
  for (std::string_view line : Split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    names.emplace_back(line);
  }
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

ClassLayout::ClassLayout(const Model& model) {
  const Shape shape = model.tensor(model.outputs()[0]).shape;
  scores = 1;
  // Trailing axes of one are ignored, as after a channels-first global pool.
  for (int axis = shape.rank() - 1;
       axis >= std::min(1, shape.rank() - 1) && axis >= 0 && scores == 1; --axis) {
    scores = shape[axis];
  }
  rows = static_cast<int32_t>(shape.elements() / scores);
  names = LabelNames(model, model.outputs()[0]);
  if (std::ssize(names) != classes()) names.clear();
}

std::vector<int64_t> ReadLabels(const DataSource& source, const ClassLayout& layout, size_t samples,
                                const DataSource& data) {
  const auto count = static_cast<int64_t>(samples) * layout.rows;
  const std::vector<double> numbers = ReadNumbers(source, layout, count, data.path);
  if (std::ssize(numbers) != count)
    throw Error("{}: it gives {} labels, expected {}", source.name, numbers.size(), count);
  std::vector<int64_t> labels;
  for (const double number : numbers) {
    if (number != std::round(number) || number < 0 || number >= layout.classes()) {
      throw Error("{}: label {} is {}, expected a class from 0 to {}", source.name, labels.size(),
                  number, layout.classes() - 1);
    }
    labels.push_back(static_cast<int64_t>(number));
  }
  return labels;
}

}  // namespace octavo
