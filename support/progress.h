// How long work tells its caller where it is.

#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace octavo {

// Called on the caller's thread after each step of a stage such as "calibrating". May be empty.
using Progress = std::function<void(std::string_view stage, size_t done, size_t total)>;

}  // namespace octavo
