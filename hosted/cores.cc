#include "hosted/cores.h"

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

namespace octavo {
namespace {

namespace fs = std::filesystem;

// Version 2 has both numbers in one file, with "max" for no quota. Version 1 has -1 for none.
std::optional<int> QuotaOfGroup(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  return static_cast<int>(std::min(std::ceil(quota / period), 1e6));
}

}  // namespace

std::optional<int> CpuQuota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is NUMBER:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // A container may see its own group at the top, under a path that is the host's.
    const fs::path top = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const std::optional<int> quota = QuotaOfGroup(top / group))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

int UsableCores() {
  int cores = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t allowed; ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    cores = CPU_COUNT(&allowed);
#endif
  return std::max(std::min(cores, CpuQuota().value_or(cores)), 1);
}

}  // namespace octavo
