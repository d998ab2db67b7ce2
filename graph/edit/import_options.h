// What the user may say about how a model is read.

#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "graph/edit/input_shapes.h"

namespace octavo {

struct ImportOptions {
  std::vector<InputShape> shapes = {};
  // Chooses among the signatures of a .tflite file. A model that has none takes no notice.
  std::string signature = {};
  // Told of each other file that holds part of the model, at least once.
  std::function<void(const std::filesystem::path&)> on_external_file = {};
  // An open first axis is given the extent 1. This checks that it is a batch, by running the model.
  bool check_batch = true;
};

}  // namespace octavo
