// Finds the flags behind an attention mask.
//
// Exporters turn a padding mask into numbers by casts, comparisons and products, and expand it to
// the size of the scores. We do not match those spellings: we compute what they make of each value
// of the one integer or bool tensor that they start from.

#pragma once

#include <optional>

#include "graph/edit/editor.h"

namespace octavo::passes {

// The mildest number in common use that hides a score, which is BERT's.
inline constexpr float kMildestMask = -10000;

struct FlagMask {
  // A bool tensor that broadcasts as the mask does, and is true where a key is seen. kNoTensor if
  // all are.
  TensorId Build(Builder& builder) const;

  TensorId source = kNoTensor;
  std::vector<Dims> reshapes = {};  // Of the source, in turn.
  // A key is seen where the source is `value`, or else everywhere but there.
  float value = 0;
  bool seen_at_value = true;
  float level = 0;       // What the mask holds for a hidden key.
  bool is_exact = true;  // Or else it holds only for a source of 0 and 1.
};

// For a float tensor that is added to scores, and is either 0 or at most kMildestMask.
std::optional<FlagMask> FindFlagsOfAddend(const Editor& editor, TensorId addend);
// For a bool tensor whose value `seen` lets a score pass.
FlagMask FindFlagsOfCondition(const Editor& editor, TensorId condition, bool seen);

// Whether a float tensor may hold numbers that hide scores, rather than ones with a range.
bool MayBeMask(const Editor& editor, TensorId addend);

}  // namespace octavo::passes
