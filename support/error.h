// Failures on the host side. The runtime returns a Status; everything above it throws an Error,
// whose message is written for the user and names the file, node or value and the cause.

#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/status.h"
#include "runtime/tensor.h"

namespace octavo {

class Error : public std::runtime_error {
 public:
  template <typename... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

inline void ThrowIfFailed(const Status& status) {
  if (!status.ok()) throw Error("{}", status.message());
}

// Calls `function`, and puts "<context>: " before the message of any Error that it throws.
template <typename Function>
decltype(auto) WithContext(std::string_view context, const Function& function) {
  try {
    return function();
  } catch (const Error& error) {
    throw Error("{}: {}", context, error.what());
  }
}

// "[1, 32, 32, 3]"
inline std::string ToString(const Shape& shape) {
  std::string text;
  for (const int32_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

}  // namespace octavo
