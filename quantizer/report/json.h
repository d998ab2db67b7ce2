// What the commands print under --json. docs/commands.md lists the fields.

#pragma once

#include "formats/plan/plan.h"
#include "hosted/backends.h"
#include "quantizer/report/outcome.h"

namespace octavo {

// `written` is where the second model went, if it was just saved.
std::string ToJson(const Outcome& outcome, const std::string& written = {});
std::string ToJson(const Model& model, const FirmwarePlan* plan = nullptr);
std::string ToJson(std::span<const BackendChoice> backends);

}  // namespace octavo
