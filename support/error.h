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

// For callers that can do without something, but must not hide another kind of failure.
enum class ErrorKind : uint8_t {
  kInvalidInput,  // A file, a value or an option is wrong.
  kInvalidNode,   // A tensor or node breaks its operator's rules.
  kUnsupported,   // It is valid, but has no kernel, no integer form or no form in some format.
  kOpenShape,     // It would be fine if the axes that it depends on were fixed.
  kLimit,         // It exceeds a limit on size or memory.
  kTensorLimit,   // One tensor is too large, or of a type that only constants have.
  kSystem,        // The operating system failed a request.
};

class Error : public std::runtime_error {
 public:
  template <typename... Arguments>
  Error(ErrorKind kind, fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)),
        kind_(kind) {}
  template <typename... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : Error(ErrorKind::kInvalidInput, format, std::forward<Arguments>(arguments)...) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

inline void ThrowIfFailed(const Status& status) {
  switch (status.code()) {
    case StatusCode::kOk: return;
    case StatusCode::kInvalidModel: throw Error(ErrorKind::kInvalidNode, "{}", status.message());
    case StatusCode::kUnsupported: throw Error(ErrorKind::kUnsupported, "{}", status.message());
    case StatusCode::kOutOfMemory: throw Error(ErrorKind::kLimit, "{}", status.message());
    case StatusCode::kInvalidArgument: throw Error("{}", status.message());
  }
}

// Calls `function`, and puts "<context>: " before the message of any Error that it throws.
template <typename Function>
decltype(auto) WithContext(std::string_view context, const Function& function) {
  try {
    return function();
  } catch (const Error& error) {
    throw Error(error.kind(), "{}: {}", context, error.what());
  }
}

// "[1, 32, 32, 3]"
inline std::string ToString(const Shape& shape) {
  std::string text;
  for (const int32_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

}  // namespace octavo
