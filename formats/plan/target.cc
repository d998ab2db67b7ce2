#include "formats/plan/target.h"

#include <utility>

#include "support/error.h"

namespace octavo {

std::optional<FirmwareTarget> FindTarget(std::string_view core,
                                         std::optional<uint64_t> arena_limit) {
  static constexpr std::pair<std::string_view, bool> kCores[] = {
      {"cortex-m0", false}, {"cortex-m0plus", false}, {"cortex-m23", false}, {"cortex-m3", false},
      {"cortex-m4", false}, {"cortex-m7", false},     {"cortex-m33", false}, {"cortex-m52", true},
      {"cortex-m55", true}, {"cortex-m85", true},     {"rv32", false},       {kTfliteMicro, false}};
  if (core.empty() && !arena_limit) return {};
  std::string names;
  for (const auto& [name, has_helium] : kCores) {
    if (name == core) return FirmwareTarget{std::string(name), has_helium, arena_limit};
    names += (names.empty() ? "" : ", ") + std::string(name);
  }
  if (core.empty()) throw Error("--arena-limit needs --target, which is one of {}", names);
  throw Error("unknown target '{}'; the targets are {}", core, names);
}

}  // namespace octavo
