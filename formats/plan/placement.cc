#include "formats/plan/placement.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "runtime/planner.h"

namespace octavo::plan {
namespace {

int64_t BytesAt(const Block& block, int32_t time) {
  return time == block.first ? std::max(block.bytes, block.first_bytes) : block.bytes;
}

using Interval = std::pair<int64_t, int64_t>;  // Of offsets, open at both ends.

int64_t LowestOutside(std::vector<Interval> barred, int64_t alignment) {
  std::ranges::sort(barred);
  int64_t offset = 0;
  for (const auto& [low, high] : barred) {
    if (low < offset && offset < high) offset = static_cast<int64_t>(AlignUp(high, alignment));
  }
  return offset;
}

// Negative if there is none.
int64_t HighestOutside(std::vector<Interval> barred, int64_t most, int64_t alignment) {
  std::ranges::sort(barred, std::greater(), &Interval::second);
  int64_t offset = most & -alignment;
  for (const auto& [low, high] : barred) {
    if (low < offset && offset < high) offset = low & -alignment;
  }
  return offset;
}

// Each block in turn takes the lowest offset that clears those before it. If that is not 0, it goes
// as high as `ceiling` allows instead, which leaves the room between the two ends in one piece.
int64_t PlaceInOrder(std::span<Block> blocks, std::span<const size_t> order, int64_t ceiling,
                     int64_t alignment) {
  int64_t total = 0;
  for (size_t turn = 0; turn < order.size(); ++turn) {
    Block& block = blocks[order[turn]];
    std::vector<Interval> barred;
    for (const size_t index : order.first(turn)) {
      const Block& other = blocks[index];
      const int32_t time = std::max(block.first, other.first);  // When both are at their largest.
      if (time > std::min(block.last, other.last)) continue;
      barred.emplace_back(other.offset - BytesAt(block, time), other.offset + BytesAt(other, time));
    }
    block.offset = LowestOutside(barred, alignment);
    if (block.offset > 0) {
      const int64_t most = ceiling - BytesAt(block, block.first);
      block.offset = std::max(block.offset, HighestOutside(barred, most, alignment));
    }
    total = std::max(total, block.offset + BytesAt(block, block.first));
  }
  return total;
}

}  // namespace

int64_t Place(std::span<Block> blocks, int64_t goal, int64_t alignment) {
  using Key = int64_t (*)(const Block&);
  constexpr Key kKeys[] = {
      [](const Block& block) { return -BytesAt(block, block.first); },
      [](const Block& block) { return -block.bytes * (block.last - block.first + 1); },
      [](const Block& block) { return int64_t{block.first - block.last}; },
      [](const Block& block) { return int64_t{block.first}; },
      [](const Block& block) { return -int64_t{block.first}; }};
  std::vector<Block> best;
  int64_t least = INT64_MAX;
  for (const Key key : kKeys) {
    std::vector<size_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t index) { return key(blocks[index]); });
    for (const int64_t ceiling : {int64_t{0}, goal}) {
      if (const int64_t bytes = PlaceInOrder(blocks, order, ceiling, alignment); bytes < least) {
        least = bytes;
        best.assign(blocks.begin(), blocks.end());
      }
    }
  }
  std::ranges::copy(best, blocks.begin());
  return least;
}

}  // namespace octavo::plan
