#include "quantizer/calibration/histogram.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

namespace octavo {
namespace {

constexpr int kShift = 23 - Histogram::kMantissaBits;
constexpr int32_t kInfinityBits = 0x7F800000;

}  // namespace

void Histogram::RaiseTop(int octave) {
  if (octave <= top_octave) return;
  const int dropped = std::min(octave - top_octave, kOctaves) << kMantissaBits;
  for (const int first : {1, 1 + kBinsPerSign}) {
    const auto bins = std::span(counts).subspan(first, kBinsPerSign);
    for (double& count : bins.first(dropped)) counts[0] += std::exchange(count, 0);
    std::ranges::rotate(bins, bins.begin() + dropped);
  }
  top_octave = octave;
}

void Histogram::AddLevels(std::span<const float> values) {
  for (size_t i = 0; levels && i < values.size(); ++i) {
    const auto place = std::ranges::lower_bound(*levels, values[i]);
    if (place != levels->end() && *place == values[i]) continue;
    levels->insert(place, values[i] + 0.0F);
    if (levels->size() > kMaxLevels) levels.reset();
  }
}

bool Histogram::Add(std::span<const float> values) {
  int32_t highest = 0;
  uint32_t lowest = 0x80000000;
  for (const float value : values) {
    highest = std::max(highest, std::bit_cast<int32_t>(value));
    lowest = std::max(lowest, std::bit_cast<uint32_t>(value));
  }
  const int32_t peak = std::max(highest, static_cast<int32_t>(lowest & INT32_MAX));
  if (peak >= kInfinityBits) return false;
  range = Union(range, {std::bit_cast<float>(lowest) + 0.0F, std::bit_cast<float>(highest)});
  RaiseTop(peak >> 23);
  const int32_t first_key = (top_octave + 1 - kOctaves) << kMantissaBits;
  AddLevels(values);
  if (values.size() < kBinsPerSign) {  // Too few to be worth the table below.
    for (const float value : values) {
      const auto bits = std::bit_cast<int32_t>(value);
      const int32_t bin = ((bits & INT32_MAX) >> kShift) - first_key;
      ++counts[bin < 0 ? 0 : 1 + bin + ((bits >> 31) & kBinsPerSign)];
    }
    return true;
  }
  // Zeros are common, and counting each in one place would wait for the count before.
  std::array<uint32_t, 1 + 2 * kBinsPerSign + 8> found{};
  for (size_t i = 0; i < values.size(); ++i) {
    const auto bits = std::bit_cast<int32_t>(values[i]);
    const int32_t bin = ((bits & INT32_MAX) >> kShift) - first_key;
    const int32_t spare = 1 + 2 * kBinsPerSign + static_cast<int32_t>(i & 7);
    const int32_t own = 1 + bin + ((bits >> 31) & kBinsPerSign);
    ++found[own ^ ((own ^ spare) & (bin >> 31))];
  }
  for (size_t i = 1; i < found.size(); ++i) counts[i < counts.size() ? i : 0] += found[i];
  return true;
}

void Histogram::Merge(const Histogram& other) {
  Histogram aligned = other;
  aligned.RaiseTop(top_octave);
  RaiseTop(other.top_octave);
  for (size_t i = 0; i < counts.size(); ++i) counts[i] += aligned.counts[i];
  range = Union(range, other.range);
  if (other.levels) {
    AddLevels(*other.levels);
  } else {
    levels.reset();
  }
}

std::vector<Histogram::Bin> Histogram::Bins() const {
  const int32_t first_key = (top_octave + 1 - kOctaves) << kMantissaBits;
  const auto edge = [&](int bin, float limit) {
    return std::min(std::bit_cast<float>((first_key + bin) << kShift), std::abs(limit));
  };
  std::vector<Bin> bins;
  for (int bin = kBinsPerSign - 1; bin >= 0; --bin) {
    bins.push_back(
        {-edge(bin + 1, range.min), -edge(bin, range.min), counts[1 + kBinsPerSign + bin]});
  }
  bins.push_back({0, 0, counts[0]});
  for (int bin = 0; bin < kBinsPerSign; ++bin) {
    bins.push_back({edge(bin, range.max), edge(bin + 1, range.max), counts[1 + bin]});
  }
  std::erase_if(bins, [](const Bin& bin) { return bin.count == 0; });
  return bins;
}

}  // namespace octavo
