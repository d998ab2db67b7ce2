// The true classes of samples.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/source.h"
#include "runtime/model.h"

namespace octavo {

// The names that the model's source gives an output's classes, in order. Most models have none.
std::vector<std::string> LabelNames(const Model& model, TensorId output);

// The classes that a row of the first output tells apart, and its rows. One score is two classes.
struct ClassLayout {
  explicit ClassLayout(const Model& model);

  int32_t scores;
  int32_t rows;
  std::vector<std::string> names;  // Empty unless the model names each class.
  int32_t classes() const { return scores == 1 ? 2 : scores; }
};

// From class indices or one-hot rows in a NumPy or text file, or from a folder of samples whose
// subfolders are the classes: by number if all are numbers, else by the model's names for them, and
// else in alphabetical order. If the samples, `data`, are a folder, a text file may also list its
// files with their classes. An Error unless there is one for each row of the model's first output
// in each sample.
std::vector<int64_t> ReadLabels(const DataSource& source, const ClassLayout& layout, size_t samples,
                                const DataSource& data = {});

}  // namespace octavo
