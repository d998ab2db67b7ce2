// Errors as values. A Status carries its message inside itself, so that reporting needs no heap
// and nothing has to outlive it.

#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "runtime/tensor.h"

namespace octavo {

enum class StatusCode : uint8_t {
  kOk,
  kInvalidModel,     // The model breaks a rule of the format.
  kUnsupported,      // It may be valid, but this build cannot run it.
  kOutOfMemory,      // A buffer of the caller's is too small; the message gives the need.
  kInvalidArgument,  // The call, or the data that it was given, is wrong.
};

// One value to put in place of a "{}".
class MessageArgument {
 public:
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  MessageArgument(Integer number) : number_(static_cast<int64_t>(number)) {}
  MessageArgument(const char* text) : text_(text) {}
  MessageArgument(DataType type) : text_(Name(type)) {}
  MessageArgument(const Shape& shape) : shape_(&shape) {}

 private:
  friend class Status;
  int64_t number_ = 0;
  const char* text_ = nullptr;
  const Shape* shape_ = nullptr;
};

class [[nodiscard]] Status {
 public:
  using Arguments = std::initializer_list<MessageArgument>;

  Status() { message_[0] = '\0'; }  // Success. Kernels return one per call, so it stays cheap.
  Status(StatusCode code, const char* format, Arguments arguments);

  bool ok() const { return code_ == StatusCode::kOk; }
  StatusCode code() const { return code_; }
  const char* message() const { return message_.data(); }

  // The same failure, with its message after "<context>: ".
  Status Within(const char* format, Arguments arguments) const;

 private:
  void Append(char character);
  void Append(const char* text);
  void AppendNumber(int64_t number);
  void AppendArgument(const MessageArgument& argument);

  StatusCode code_ = StatusCode::kOk;
  uint8_t length_ = 0;
  std::array<char, 254> message_;
};

template <typename... Values>
Status InvalidModel(const char* format, const Values&... arguments) {
  return {StatusCode::kInvalidModel, format, {arguments...}};
}
template <typename... Values>
Status Unsupported(const char* format, const Values&... arguments) {
  return {StatusCode::kUnsupported, format, {arguments...}};
}
template <typename... Values>
Status OutOfMemory(const char* format, const Values&... arguments) {
  return {StatusCode::kOutOfMemory, format, {arguments...}};
}
template <typename... Values>
Status InvalidArgument(const char* format, const Values&... arguments) {
  return {StatusCode::kInvalidArgument, format, {arguments...}};
}

#define OCTAVO_TRY(...)                                                        \
  do {                                                                         \
    if (const ::octavo::Status octavo_tried = __VA_ARGS__; !octavo_tried.ok()) \
      return octavo_tried;                                                     \
  } while (false)

}  // namespace octavo
