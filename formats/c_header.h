// A model as a C header, for firmware.

#pragma once

#include <string>
#include <string_view>

#include "formats/plan/target.h"
#include "graph/compile/owned_model.h"

namespace octavo {

// The model's bytes, its memory needs on the small back end, and the kernels that it uses. The
// header's identifiers start with `name`, made into one if it is not.
std::string ToCHeader(const OwnedModel& source, std::string_view name);
// The same, with a plan for the target in place of the model's bytes.
std::string ToCHeader(const OwnedModel& source, std::string_view name,
                      const FirmwareTarget& target);

// Whether the text starts as those do.
bool IsCHeader(std::span<const std::byte> text);

}  // namespace octavo
