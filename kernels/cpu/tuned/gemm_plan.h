// A convolution or a matrix product, planned as tiled matrix products without an im2col copy.
//
// The input is staged a strip of rows at a time. In a staged image, one row of a window is one run
// of words, so a pixel needs just the offset of its window's corner.

#pragma once

#include "kernels/cpu/tuned/layer.h"
#include "kernels/cpu/tuned/work_split.h"

namespace octavo::tuned {

class GemmPlan {
 public:
  static constexpr Form kForm = Form::kMatrix;
  static constexpr Packed kPacked = Packed::kGemm;
  static constexpr int kVariants = 4;  // They fold up to 8, 4, 2 and 1 pixels.

  static bool Suits(const Microkernels& /*kernels*/, const Layer& /*layer*/) { return true; }
  static std::optional<GemmPlan> LayOut(const Microkernels& kernels, const Layer& layer,
                                        const Arithmetic& arithmetic, int variant);
  uint64_t layout() const { return 2 * fold_ + (widens_late_ ? 1 : 0); }
  // Takes its tables from `context`. False if the variant does not suit the extents.
  bool Schedule(PrepareContext& context);

  size_t packed_bytes() const;
  size_t scratch_bytes() const { return split_.tasks * task_scratch_; }
  // `packed` is aligned to kArenaAlignment.
  void Pack(const LayerValues& values, std::byte* packed) const;

  struct Operands {
    const std::byte* input;
    int32_t zero_point;
    const std::byte* packed;
    std::byte* output;
    std::byte* scratch;
    // For Arithmetic::scalar_epilogue, with the index of `output` in the node's.
    const reference::ScalarEpilogue* epilogue = nullptr;
    size_t first_output = 0;
  };
  void Run(const Frame& frame, const Operands& operands) const;

 private:
  // Some of one group's output channels.
  struct Block {
    int32_t first_channel = 0;
    int32_t channels = 0;
    int32_t vectors = 0;
    int32_t halves = 0;  // Of a vector, if it is for Microkernels::paired_gemm.
    int32_t input_offset = 0;
    size_t packed_offset = 0;
  };

  GemmPlan(const Microkernels& kernels, const Layer& layer, const Arithmetic& arithmetic)
      : kernels_(&kernels), layer_(layer), arithmetic_(arithmetic) {}

  void ChooseGeometry(int32_t max_fold);
  int32_t RunWords(int32_t fold) const;
  bool HasHalves(int32_t fold) const;
  Block WidestBlock(int32_t left) const;
  bool ChooseStrips(int threads);
  template <typename Visit>
  void ForEachSegment(const Visit& visit) const;
  template <typename Visit>
  size_t ForEachRun(const Visit& visit) const;
  template <typename Visit>
  void ForEachBlock(const Visit& visit) const;
  size_t PackedBlockBytes(int vectors, int halves) const;
  size_t packed_word_bytes() const { return widens_late_ ? 2 : 4; }
  // The words of a channel that a word of nibbles holds, and how many of those a channel takes.
  size_t words_together() const { return 2 * arithmetic_.staged_bytes(); }
  size_t NibbleWords() const;
  size_t ConstantBytes(int vectors, Epilogue epilogue) const;
  size_t WeightBytes(int vectors) const;
  size_t BlockBytes(int vectors, Epilogue epilogue) const;
  const std::byte* Widen(const std::byte* packed, const Block& block, std::byte* to) const;
  std::span<const std::byte> NextBlock(const std::byte* packed, const Block& block) const;
  void PackChannel(const LayerValues& values, const Block& block, int32_t index, std::byte* packed,
                   std::byte* row) const;
  void RunScattered(Microkernels::Gemm gemm, GemmTask task, size_t image, int32_t first_row) const;
  void RunStrip(const Frame& frame, const Operands& operands, size_t image, int32_t first_row,
                Range blocks, std::byte* scratch) const;

  const Microkernels* kernels_;
  Layer layer_;
  Arithmetic arithmetic_;

  // Neighbouring pixels may be folded into one with more channels, to fill the vectors.
  int32_t fold_ = 1;
  int32_t line_ = 0;        // The pixels that folding must divide.
  bool whole_rows_ = true;  // A row of the window is one run; otherwise each tap is.
  int32_t run_words_ = 0;
  int32_t runs_ = 0;
  ops::WindowAxis rows_;
  int32_t row_pixels_ = 0;
  int32_t pixel_step_ = 0;  // In staged pixels.
  Staging staging_;
  bool direct_ = false;       // The input is already as staging would leave it.
  bool widens_late_ = false;  // See kMaxWidenedBytes.
  bool nibbles_ = false;      // The packed weights are 4 bits, until their block's turn comes.
  size_t blocks_bytes_ = 0;

  int32_t strip_rows_ = 0;
  WorkSplit split_;
  // A task's scratch is the staged rows, then any pixel terms and raw sums, then any widened block.
  size_t staged_bytes_ = 0;
  size_t widened_offset_ = 0;
  size_t task_scratch_ = 0;

  const int32_t* pixel_offsets_ = nullptr;
  const Segment* segments_ = nullptr;
  int32_t segment_count_ = 0;
  std::span<const int32_t> word_offsets_;
  const Block* blocks_ = nullptr;
};

}  // namespace octavo::tuned
