// Text for people to read. It needs only the standard library, as the static octavo-bench does.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// With control characters and broken UTF-8 replaced, so that a name from a file stays mere text.
std::string Printable(std::string_view text);
std::string Fixed(double value, int decimals);
std::string HumanBytes(int64_t bytes);                   // "1.2 MB"
std::string Count(size_t count, std::string_view noun);  // "1 sample", "2 samples"

// Columns as wide as their widest cell. A heading that starts with '>' aligns its column right.
class TextTable {
 public:
  explicit TextTable(std::vector<std::string> headings) : rows_{std::move(headings)} {}
  void Add(const std::vector<std::string>& cells);
  std::string ToString() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace octavo
