// Saves a model in the format that a path's extension names.

#pragma once

#include <filesystem>
#include <string>

#include "graph/compile/owned_model.h"

namespace octavo {

// An Error unless it ends in .octavo, .tflite or .h.
void CheckModelExtension(const std::filesystem::path& path);

// As WriteFile does: all or nothing. The names in a C header start with `name`, or the path's stem.
void WriteModel(const OwnedModel& model, const std::filesystem::path& path,
                const std::string& name = {});

// Whether the file is one that WriteModel wrote, in the format that its extension names.
bool IsWrittenModel(const std::filesystem::path& path);

}  // namespace octavo
