// The back ends that a hosted program can choose from by name, and which of them this processor
// can run. Firmware does without this file and lists its kernels itself.

#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/backend.h"

namespace octavo {

struct BackendChoice {
  const char* name;
  const char* unavailable;  // Why it cannot be used here; null if it can.
  // For PrepareOptions: the back end itself, then those that take what it declines.
  std::span<const Backend* const> chain;
};

// Every name that users may give, other than "auto", from the slowest to the fastest.
std::vector<const char*> BackendNames();

// Tries them all, which starts any GPU's driver and asks the system for AMX.
std::span<const BackendChoice> BackendChoices();

// Tries only that one. "auto" gives the fastest one available on this CPU, and "cuda:N" a
// GPU other than the first. Null for an unknown name.
const BackendChoice* FindBackend(std::string_view name);

}  // namespace octavo
