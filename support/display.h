// Text for a terminal or for JSON. It needs only the standard library, as the static octavo-bench
// does.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// With control characters and broken UTF-8 replaced, so that a name from a file stays mere text.
std::string Printable(std::string_view text);
std::string Fixed(double value, int decimals);
std::string HumanBytes(int64_t bytes);  // "1.2 MB"

// Columns as wide as their widest cell. A heading that starts with '>' aligns its column right.
class TextTable {
 public:
  explicit TextTable(std::vector<std::string> headings) : rows_{std::move(headings)} {}
  void Add(const std::vector<std::string>& cells);
  std::string ToString() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// A JSON value, built from the inside out.
class Json {
 public:
  Json() : text_("null") {}
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(std::integral auto value) : text_(std::to_string(value)) {}
  Json(double value);  // null unless it is finite.
  Json(float value);
  Json(std::string_view value);
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}

  using Fields = std::vector<std::pair<std::string, Json>>;
  static Json Object(const Fields& fields);
  template <typename Items>
  static Json List(const Items& items) {
    Json list;
    list.text_ = "[";
    for (const auto& item : items)
      list.text_ += (list.text_.size() > 1 ? ", " : "") + Json(item).text_;
    list.text_ += "]";
    return list;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace octavo
