// A dense layer on int16 data, as a product of bytes with twice the rows.
//
//   x + 32768 = 256 * high + low
//
// That takes as many instructions as a product of pairs. But the weights stay bytes, which halves
// what is read from memory, no sum can overflow, and AMX can do it.

#pragma once

#include "kernels/cpu/tuned/layer.h"

namespace octavo::tuned {

// Some rows, for Microkernels::join_sums. Each has the sums of its high bytes, then of its low
// ones.
struct JoinTask {
  const int32_t* sums;
  int32_t rows;
  int32_t channels;
  const std::byte* constants;  // Of Epilogue::kWide, for a whole number of pairs of vectors.
  const OutputStage* stage;
  std::byte* output;
  bool fits_words;  // No data can take a joined sum past 32 bits.
};

// For a fully connected node. It declines small ones, and targets without a product of bytes.
bool BindSplitWords(PrepareContext& context, const Microkernels& kernels, const Layer& layer);

}  // namespace octavo::tuned
