// What the tuned drivers ask of an instruction set. Microkernels know nothing of graphs: they get
// pointers, counts and packed constants.
//
// Every product is taken on 32-bit words. A vector of words from the weights meets one word of the
// data in a matrix product, or a vector of them in a depthwise one, and gives a vector of sums.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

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
enum class Epilogue : uint8_t { kNarrow, kWide, kSums, kFloat };
enum Constant : uint8_t {
  kStart,  // What the sum starts from.
  kShift,
  kOffset,     // kWide: the even lanes' 64-bit offsets.
  kFactor,     // The multipliers. Only the even lanes' can be used where they are.
  kThreshold,  // kWide: the odd lanes' 64-bit offsets.
  kLeftShift,
  kOddFactor,  // The odd lanes' multipliers again, in the even lanes.
  kConstantKinds,
};
constexpr int ConstantCount(Epilogue epilogue) {
  return epilogue == Epilogue::kNarrow || epilogue == Epilogue::kWide ? kConstantKinds : 1;
}
constexpr int OutputBytes(Epilogue epilogue) {
  return epilogue == Epilogue::kNarrow ? 1 : (epilogue == Epilogue::kWide ? 2 : 4);
}

// What all channels share.
struct OutputStage {
  bool general = false;  // kNarrow: negative results count, or a multiplier is 1 or more.
  bool plain = false;    // kNarrow: saturating to int8 is all that is left after the shift.
  uint8_t flip = 0;      // kNarrow: results are worked out as int8, and then xor-ed with this.
  bool spills = false;   // kWide: a segment other than the last asks for it.
  int16_t zero_point = 0;
  int16_t min = 0;
  int16_t max = 0;
  int32_t start_factor = 1;  // kSums: multiplies kStart, for a zero point found at run time.
  float float_min = 0;
  float float_max = 0;
};

// How staged values differ from stored ones.
struct Conversion {
  bool widen = false;  // Each byte becomes an int16, less `zero`.
  uint8_t flip = 0;    // Each byte is xor-ed with this first.
  uint8_t zero = 0;    // The flipped byte that stands for real zero.
};

// Kernels may touch this much past what is staged.
inline constexpr size_t kStagingSlack = 2048;

// How rows of an image are copied to scratch: padded and converted, so that no microkernel needs an
// edge case.
struct Staging : Conversion {
  int32_t height = 0;
  int32_t width = 0;
  int32_t pixel_bytes = 0;  // In the source.
  int32_t left = 0;
  int32_t pixels = 0;      // In a staged row.
  int32_t row_spread = 1;  // Above 1, padding also goes between rows and between pixels.
  int32_t column_spread = 1;

  size_t staged_pixel_bytes() const { return size_t{1} * pixel_bytes * (widen ? 2 : 1); }
  size_t pitch() const { return staged_pixel_bytes() * pixels; }
};

// How an image is staged for a depthwise convolution: in bands, whose words each hold one element
// of several rows.
//
//   a0 a1 a2 ..   b0 b1 b2 ..   c0 c1 c2 ..   d0 d1 d2 ..   ->   [a0 b0 c0 d0] [a1 b1 c1 d1] ..
struct Banding : Conversion {
  int32_t height = 0;
  size_t row_bytes = 0;   // In the source.
  int32_t row_step = 1;   // From one row of a band to the next.
  int32_t band_step = 1;  // From the first row of a band to that of the next.
  // A band is padding, then runs of elements, then padding.
  int32_t words_before = 0;
  int32_t runs = 0;
  int32_t run_words = 0;
  int32_t run_step = 0;  // In bytes of the source.
  int32_t words_after = 0;

  size_t pitch() const { return 4 * (words_before + size_t{1} * runs * run_words + words_after); }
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
  const std::byte* input = nullptr;
  const int32_t* pixel_offsets = nullptr;  // Readable up to a tile past the last pixel.
  int32_t pixels = 0;
  const Segment* segments = nullptr;
  int32_t segment_count = 0;
  const std::byte* packed;
  const int32_t* pixel_terms = nullptr;  // If any, a vector for each pixel to take off its sums.
  std::byte* output;
  size_t output_stride;
  int32_t channels;
  const OutputStage* stage;
  // The segments again, word by word, if the window is shallow enough for that to pay.
  std::span<const int32_t> word_offsets = {};
  // The packed bytes that the next task will read, if they are worth fetching meanwhile.
  std::span<const std::byte> next_block = {};
};

// One block of four vectors, at `count` places in each of `rows`. Steps and offsets are in bytes.
struct DepthwiseTask {
  const std::byte* input;
  size_t input_pitch;
  int32_t input_step;
  std::array<int32_t, 4> vector_offsets;
  const int32_t* word_offsets;
  int32_t words;
  const std::byte* constants;  // Of each vector in turn.
  const std::byte* weights;    // Four vectors for each word.
  std::byte* output;
  size_t output_pitch;
  size_t output_step;
  int32_t rows;
  int32_t count;
  int32_t length;       // The elements to store at each place,
  int32_t last_length;  // but for the last.
  const OutputStage* stage;
};

// The packed form of one block of a SlidingPlan. Each of its vectors has its constants, and then
// its weights.
struct SlidingLayout {
  // Zipping makes this many vectors of words from one of values.
  constexpr int vectors() const { return ValuesPerWord(word); }
  constexpr int output_rows() const { return stride == 1 ? 2 : 1; }
  // The rows of a window that a word can start at. Above the window its weights are zeros.
  constexpr int first_row() const { return word == Word::kFloat ? 0 : 1 - output_rows(); }
  constexpr int last_row() const { return word == Word::kBytes ? 0 : 2; }
  // The index of the weights for a word that starts there.
  constexpr int Weights(int row, int column) const {
    return ConstantCount(epilogue) + 3 * (row - first_row()) + column;
  }
  constexpr int packed_vectors() const { return Weights(last_row() + 1, 0); }

  Word word;
  Epilogue epilogue;
  int stride;
};

// One such block, for `rows` by `columns` outputs.
struct SlidingTask {
  const std::byte* input = nullptr;  // The block's first channel, in the image's first pixel.
  std::byte* output = nullptr;
  const std::byte* padding;  // A vector of the input's zero point.
  const std::byte* packed;
  const OutputStage* stage;
  ptrdiff_t pixel_bytes;  // Of both tensors.
  ptrdiff_t width;        // Of the input.
  ptrdiff_t columns;
  int32_t height;
  int32_t rows;
  int32_t top;  // The first window's corner.
  int32_t left;
  int32_t stride;
  uint8_t flip;
};

// A nibble of packed weights is the weight plus this: see nibbles.h.
inline constexpr uint8_t kNibbleBias = 8;

// One row of Word::kBytes, as it is stored, by many channels. The packed blocks are of four vectors
// while there are enough channels, and then of one. Each is laid out as for a GemmTask, with only
// the first RowConstantCount of a vector's constants.
struct RowTask {
  int32_t bytes;
  int32_t channels;
  Epilogue epilogue;  // kNarrow or kSums.
  uint8_t flip;
  OutputStage stage;
  bool nibbles = false;  // The weights are as in nibbles.h.
};
constexpr int RowConstantCount(Epilogue epilogue, bool general) {
  return epilogue == Epilogue::kSums ? 1 : (general ? kOddFactor : kThreshold);
}

// One row of overlapping patches, from staged rows of pairs to their 16 or 36 places each.
struct PatchRow {
  const std::byte* staged;
  size_t pitch;
  size_t pixel_bytes;
  int32_t patches;
  std::byte* to;
  size_t place_bytes;
  size_t patch_bytes;
};

// One block of channels, for the patches that cover `rows` by `columns` pixels.
struct WinogradTask {
  const std::byte* input;
  size_t patch_bytes;
  int32_t patches;
  int32_t words;  // At each place.
  const std::byte* weights;
  std::byte* products;  // Scratch, of kMaxTileRows vectors for each place.
  int32_t rows;
  int32_t columns;
  GemmTask epilogue;  // Just the constants and the output.
};
// It follows the weights of each place, so that they do not all start in one set of the cache.
inline constexpr size_t kWinogradGap = 64;

// A patch is what the literature calls a tile: 4 x 4 outputs, or 2 x 2. Its places are the elements
// of its transform.
enum PatchSize : uint8_t { kLargePatches, kSmallPatches };
// Sums of products must stay below this, as the transforms' scale takes the other bits of a word.
constexpr int64_t SumLimit(PatchSize size) { return size == kLargePatches ? 1 << 25 : 1 << 29; }

struct WinogradKernels {
  // `vectors` is the number at each tap.
  void (*transform_weights)(const std::byte* from, size_t vectors, std::byte* to);
  void (*transform_patches)(const PatchRow& row);
  std::array<void (*)(const WinogradTask&), 2> multiply;  // For one vector, and for two.
};

inline constexpr int kMaxTileRows = 32;

struct InPlaceTask;
struct JoinTask;
struct RowGroupTask;

struct Microkernels {
  template <typename Function>
  using ByArithmetic =
      std::array<std::array<Function, 4>, 3>;  // By Word and Epilogue; may be null.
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
  // Then for blocks of 1, 2 and 4 pieces. A target may lack the last two.
  ByArithmetic<std::array<void (*)(const SlidingTask&), 3>> sliding = {};
  // If not 0, the kernels on bytes are fastest when each segment is a multiple of this many words.
  int preferred_words = 0;
  // By Word.
  std::array<void (*)(const Banding& banding, const std::byte* image, const std::byte* source_end,
                      int32_t first_row, int32_t bands, std::byte* staged),
             3>
      stage_bands = {};
  // Under Word::kBytes and Epilogue::kNarrow, for one, two and three halves of a vector of
  // channels. Each channel has two lanes, and so takes two words at a time. That fills a vector, or
  // lets several share each load of data. They may be null.
  std::array<Gemm, 3> paired_gemm = {};
  // May be null.
  void (*row)(const RowTask& task, const std::byte* input, const std::byte* packed,
              std::byte* output) = nullptr;
  // By PatchSize. They may be null.
  std::array<const WinogradKernels*, 2> winograd = {};
  // Signed bytes to pairs, for a target without a product of bytes. `count` is that of the bytes,
  // and makes whole vectors.
  void (*widen)(const std::byte* from, size_t count, std::byte* to) = nullptr;
  // Expands a block of nibbles.h, of `words` stored words for `vectors` vectors of channels.
  void (*expand)(Word word, const std::byte* from, size_t words, size_t vectors,
                 std::byte* to) = nullptr;
  void (*row_group)(const RowGroupTask& task) = nullptr;
  void (*in_place)(const InPlaceTask& task) = nullptr;
  // See split_words.h. The first writes a row's high bytes, and then its low ones.
  void (*split_words)(const int16_t* words, size_t count, std::byte* bytes) = nullptr;
  void (*join_sums)(const JoinTask& task) = nullptr;
};

}  // namespace octavo::tuned
