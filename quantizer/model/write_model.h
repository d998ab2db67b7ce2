// Saves a model in the format that a path's extension names.

#pragma once

#include <filesystem>

#include "quantizer/model/owned_model.h"

namespace octavo {

// An Error unless it ends in .octavo, .tflite or .h.
void CheckModelExtension(const std::filesystem::path& path);

// As WriteFile does: all or nothing.
void WriteModel(const OwnedModel& model, const std::filesystem::path& path);

}  // namespace octavo
