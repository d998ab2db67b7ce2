#include "runtime/status.h"

namespace octavo {
namespace {

// Converters join the names of fused layers into hundreds of characters. Cutting them keeps room
// for the cause, which comes last.
constexpr int kMaxQuotedLength = 64;

}  // namespace

Status::Status(StatusCode code, const char* format, Arguments arguments) : code_(code) {
  message_[0] = '\0';
  const MessageArgument* next = arguments.begin();
  for (; *format != '\0'; ++format) {
    if (format[0] == '{' && format[1] == '}' && next != arguments.end()) {
      AppendArgument(*next++);
      ++format;
    } else {
      Append(*format);
    }
  }
}

Status Status::Within(const char* format, Arguments arguments) const {
  if (ok()) return {};
  Status result(code_, format, arguments);
  result.Append(": ");
  result.Append(message());
  return result;
}

void Status::Append(char character) {
  if (length_ + size_t{1} >= message_.size()) return;
  message_[length_++] = character;
  message_[length_] = '\0';
}

void Status::Append(const char* text) {
  for (; *text != '\0'; ++text) Append(*text);
}

void Status::AppendNumber(int64_t number) {
  if (number < 0) Append('-');
  auto magnitude = static_cast<uint64_t>(number);
  if (number < 0) magnitude = 0 - magnitude;
  std::array<char, 20> digits{};
  size_t count = 0;
  do {
    digits[count++] = static_cast<char>('0' + magnitude % 10);
    magnitude /= 10;
  } while (magnitude != 0);
  while (count > 0) Append(digits[--count]);
}

void Status::AppendArgument(const MessageArgument& argument) {
  if (const char* text = argument.text_) {
    for (int i = 0; *text != '\0' && i < kMaxQuotedLength; ++i) Append(*text++);
    if (*text != '\0') Append("...");
  } else if (const Shape* shape = argument.shape_) {
    Append('[');
    for (int axis = 0; axis < shape->rank(); ++axis) {
      if (axis > 0) Append(", ");
      AppendNumber((*shape)[axis]);
    }
    Append(']');
  } else {
    AppendNumber(argument.number_);
  }
}

}  // namespace octavo
