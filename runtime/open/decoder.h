// What tells a decoder, which takes a text in pieces, from other models.

#pragma once

#include "runtime/model.h"

namespace octavo {

// The open axis that says how many of a run's last tokens get scores. It belongs to no input.
inline constexpr char kScoredAxis[] = "scored";

// The most tokens between two resets, or 0 if the model is no decoder.
int32_t ContextOf(const Model& model);

}  // namespace octavo
