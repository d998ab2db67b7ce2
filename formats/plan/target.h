// The microcontrollers that a model can be prepared for.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/tflite/runtime.h"

namespace octavo {

// A plan gives the same bits on any processor. The core only decides the layout of the weights.
struct FirmwareTarget {
  std::string core;
  bool has_helium;
  std::optional<uint64_t> arena_limit = {};  // In bytes, as the header's _ARENA_BYTES.
};

// In place of a core, this names another runtime. It takes a .tflite file, and no plan.
inline constexpr char kTfliteMicro[] = "tflite-micro";

// What a .tflite file is written for.
inline TfliteRuntime TfliteRuntimeOf(const std::optional<FirmwareTarget>& target) {
  return target && target->core == kTfliteMicro ? TfliteRuntime::kMicro : TfliteRuntime::kLite;
}

// Empty for no core. An Error for an unknown one, or for a limit without one.
std::optional<FirmwareTarget> FindTarget(std::string_view core,
                                         std::optional<uint64_t> arena_limit = {});

}  // namespace octavo
