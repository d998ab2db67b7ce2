// What the tuned drivers ask of an instruction set. Microkernels know nothing of graphs: they get
// pointers, counts and packed constants.
//
// Every product is taken on 32-bit words. A vector of words from the weights meets one word of the
// data in a matrix product, or a vector of them in a depthwise one, and gives a vector of sums.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace octavo::tuned {

enum class Word : uint8_t {
  kBytes,  // Four 8-bit values, by a dot-product instruction.
  kPairs,  // Two 16-bit values. Exact for any 8-bit operands, which vpmaddubsw is not.
  kFloat,
};
constexpr int ValuesPerWord(Word word) {
  return word == Word::kBytes ? 4 : (word == Word::kPairs ? 2 : 1);
}

// What becomes of the sums. Each has its own constants, a vector of each for a vector of sums.
enum class Finish : uint8_t { kNarrow, kWide, kSums, kFloat };
enum Constant : uint8_t {
  kStart,       // What the sum starts from.
  kEvenFactor,  // Multipliers of the even lanes, in the even lanes.
  kOddFactor,   // Multipliers of the odd lanes, also in the even lanes.
  kShift,
  kOffset,     // kWide: the even lanes' 64-bit offsets.
  kThreshold,  // kWide: the odd lanes' 64-bit offsets.
  kLeftShift,
};
constexpr int ConstantCount(Finish finish) {
  return finish == Finish::kNarrow ? 7 : (finish == Finish::kWide ? 6 : 1);
}
constexpr int OutputBytes(Finish finish) {
  return finish == Finish::kNarrow ? 1 : (finish == Finish::kWide ? 2 : 4);
}

// What all channels share.
struct OutputStage {
  bool general = false;  // kNarrow: negative results count, or a multiplier is 1 or more.
  uint8_t flip = 0;      // kNarrow: results are worked out as int8, and then xor-ed with this.
  bool spills = false;   // kWide: a segment other than the last asks for it.
  int16_t zero_point = 0;
  int16_t min = 0;
  int16_t max = 0;
  int32_t start_factor = 1;  // kSums: multiplies kStart, for a zero point found at run time.
  float float_min = 0;
  float float_max = 0;
};

// How rows of an image are copied to scratch: padded, converted, and laid out so that no
// microkernel needs an edge case. Each row is `phases` runs of `phase_pixels`:
//
//   stride 2, padding 1:   p 0 1 2 3 4 p   ->   p 1 3 p | 0 2 4 p
struct Staging {
  static constexpr size_t kSlack = 512;  // Kernels may touch this much past the staged rows.

  int32_t height = 0;
  int32_t width = 0;
  int32_t pixel_bytes = 0;  // In the source.
  int32_t left = 0;
  int32_t phases = 1;
  int32_t phase_step = 1;  // From one pixel of a run to the next, in the source.
  int32_t phase_pixels = 0;
  int32_t row_spread = 1;  // Above 1, padding also goes between rows and between pixels.
  int32_t column_spread = 1;
  bool widen = false;  // Each byte becomes an int16, less `zero`.
  uint8_t flip = 0;    // Each byte is xor-ed with this first.
  uint8_t zero = 0;    // The flipped byte that stands for real zero.

  size_t staged_pixel_bytes() const { return size_t{1} * pixel_bytes * (widen ? 2 : 1); }
  size_t pitch() const { return staged_pixel_bytes() * phases * phase_pixels; }
};

// Consecutive words of a pixel's window.
struct Segment {
  int32_t offset;
  int32_t words;
  bool spill;  // kWide: afterwards, move the sums into 64 bits before they can overflow.
};

// One block of channels, for many pixels. `packed` is the constants of each vector in turn, then
// for each word of the window the block's vectors of weights.
struct GemmTask {
  const std::byte* input;
  const int32_t* pixel_offsets;  // Readable up to a tile past the last pixel.
  int32_t pixels;
  const Segment* segments;
  int32_t segment_count;
  const std::byte* packed;
  const int32_t* pixel_terms;  // If not null, a vector for each pixel to take off its sums.
  std::byte* output;
  size_t output_stride;
  int32_t channels;
  const OutputStage* stage;
};

// One block of four vectors, at `count` places `period` elements apart in each of `rows`. `packed`
// is each vector's constants, then for each word of taps four vectors of weights.
struct DepthwiseTask {
  const std::byte* input;
  size_t input_pitch;
  const int32_t* tap_offsets;  // Padded to whole words.
  int32_t taps;
  const std::byte* packed;
  std::byte* output;
  size_t output_pitch;
  int32_t rows;
  int32_t count;
  int32_t period;
  int32_t length;       // The elements to store at each place,
  int32_t last_length;  // but for the last.
  const OutputStage* stage;
};

// The element of a depthwise block that a lane computes. Interleaving works within 128 bits.
constexpr int DepthwiseElement(Word word, int lanes, int vector, int lane) {
  const int together = ValuesPerWord(word);
  return vector / together * together * lanes + lane / 4 * 4 * together + vector % together * 4 +
         lane % 4;
}

inline constexpr int kMaxTileRows = 32;

struct Microkernels {
  template <typename Function>
  using ByArithmetic = std::array<std::array<Function, 4>, 3>;  // By Word and Finish; may be null.
  using Gemm = void (*)(const GemmTask&);

  int lanes = 0;
  int max_vectors = 0;  // In a block: 1, 2 or 4.
  bool has_bytes = false;
  bool unsigned_data = false;  // Under Word::kBytes. Weights are always signed.
  // `source_end` is the end of the tensor, which is never read past.
  void (*stage)(const Staging& staging, const std::byte* image, const std::byte* source_end,
                int32_t first_row, int32_t rows, std::byte* staged) = nullptr;
  ByArithmetic<std::array<Gemm, 3>> gemm = {};  // Then by the logarithm of the block's vectors.
  ByArithmetic<void (*)(const DepthwiseTask&)> depthwise = {};
  // If not 0, the kernels on bytes are fastest when each segment is a multiple of this many words.
  int preferred_words = 0;
};

}  // namespace octavo::tuned
