// How many threads this process can keep busy.

#pragma once

#include <filesystem>
#include <optional>

namespace octavo {

// The cores that it may run on, or fewer under a container's CPU quota.
int UsableCores();

// The tightest quota of its control group and those above it, in cores, rounded up. `root` stands
// for "/".
std::optional<int> CpuQuota(const std::filesystem::path& root = "/");

}  // namespace octavo
