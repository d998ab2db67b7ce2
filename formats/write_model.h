// Saves a model in the format that a path's extension names.

#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "formats/plan/target.h"
#include "graph/compile/owned_model.h"

namespace octavo {

// An Error unless it ends in .octavo, .tflite, .onnx or .h, and in .h where the arena has a limit.
void CheckModelExtension(const std::filesystem::path& path,
                         const std::optional<FirmwareTarget>& target = {});

// The context to read a model with that is to be written there: 0 if the format has no cache.
std::optional<int32_t> ContextFor(const std::filesystem::path& path,
                                  std::optional<int32_t> context);

// As WriteFile does: all or nothing. The names in a C header start with `name`, or the path's stem.
// With a target, a header holds a plan, and any format is without dead channels.
void WriteModel(const OwnedModel& source, const std::filesystem::path& path,
                const std::string& name = {}, const std::optional<FirmwareTarget>& target = {});

// Whether the file is one that WriteModel wrote, in the format that its extension names.
bool IsWrittenModel(const std::filesystem::path& path);

}  // namespace octavo
