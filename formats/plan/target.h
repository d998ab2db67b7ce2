// The microcontrollers that a model can be prepared for.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace octavo {

// A plan gives the same bits on any processor. The core only decides the layout of the weights.
struct FirmwareTarget {
  std::string core;
  bool has_helium;
  std::optional<uint64_t> arena_limit = {};  // In bytes, as the header's _ARENA_BYTES.
};

// Empty for no core. An Error for an unknown one, or for a limit without one.
std::optional<FirmwareTarget> FindTarget(std::string_view core,
                                         std::optional<uint64_t> arena_limit = {});

}  // namespace octavo
