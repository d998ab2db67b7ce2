// What to fuzz, and how. The libFuzzer program and the seeded test both drive these targets.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octavo::fuzz {

// The same on every machine (SplitMix64).
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
  size_t Below(size_t end) { return Next() % end; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <typename List>
  auto& From(List&& list) {
    return list[Below(std::size(list))];
  }

  // Numbers near `old`, or at the edges where checks and arithmetic tend to fail.
  int64_t Integer(int64_t old);
  float Real(float old);
  // Overwrites one element of such a kind, or all of them.
  void Scribble(std::span<char> elements);

 private:
  uint64_t state_;
};

inline constexpr size_t kMaxFileBytes = 1 << 15;

struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)();
  // A changed copy of `file`, which may borrow parts of `donor`. Both may hold anything.
  std::string (*mutate)(const std::string& file, const std::string& donor, Random& random);
  // Treats the file as the programs do. False if it is refused with an Error, or is valid but too
  // large to run quickly. Any exception that it lets out is a finding.
  bool (*run)(const std::string& file);
};

// "model", "tflite", "onnx", "recipe" and "data".
const Target& FindTarget(std::string_view name);

}  // namespace octavo::fuzz
