// What the user may say about how a model is read.

#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/edit/input_shapes.h"

namespace octavo {

struct AxisBound {
  std::string name;
  int32_t bound;
};

// Reads "NAME=MAX".
AxisBound ParseAxisBound(std::string_view text);

// Which of the axes that no option names stay open. ReadGraph tries these in turn.
struct Opening {
  bool batch = true;
  bool lengths = true;
  int32_t length = 64;         // The extent that those are imported at, unless the source has one.
  bool first_is_batch = true;  // Unless another axis is named so. Otherwise it is a length.
};

// The tensors that bound a part of a model. An empty list leaves that end as it is.
struct Cut {
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  // The model with that tensor as its only output, or null if that cannot be imported. ReadGraph
  // sets it, for formats that need not store a tensor's shape.
  std::function<const Graph*(const std::string& tensor)> part_before = {};

  bool empty() const { return inputs.empty() && outputs.empty(); }
};

// Each text is a list of names with commas.
Cut ParseCut(std::span<const std::string> inputs, std::span<const std::string> outputs);

struct ImportOptions {
  std::vector<InputShape> shapes = {};
  // Chooses among the signatures of a .tflite file. A model that has none takes no notice.
  std::string signature = {};
  // Told of each other file that holds part of the model, at least once.
  std::function<void(const std::filesystem::path&)> on_external_file = {};
  // Refuses a first axis that cannot stay open, and so is fixed at 1, if it is no batch.
  bool check_batch = true;
  std::vector<AxisBound> bounds = {};  // These axes stay open, even if `shapes` has an extent.
  std::vector<std::string> fixed_inputs = {};  // "NAME=VALUE", for inputs to make constants.
  Cut cut = {};  // The other options are about the part that this leaves.
  // The most tokens that a decoder's cache holds. 0 leaves a decoder as it is, without a cache.
  std::optional<int32_t> context = {};
  Opening opening = {};
  FlooredQuotients floored = {};  // For ONNX. The caller must then call SettleQuotients.
  // Told of each axis that `opening` decides about, with the source's extent or else 1.
  std::function<void(const OpenAxis&)> on_open_axis = {};

  bool changes_model() const {
    return !shapes.empty() || !bounds.empty() || !fixed_inputs.empty() || !cut.empty() ||
           context.value_or(0) != 0;
  }
};

}  // namespace octavo
