// Which array of an .npz file belongs to which input.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/model.h"

namespace octavo {

// A key for each input, all by one naming: the inputs' names, those of a TensorFlow Lite signature,
// "input_0"... or "arr_0"... Those of the `wanted` inputs are among `keys`, or it is an Error.
std::vector<std::string> ChooseKeys(const Model& model, std::span<const size_t> wanted,
                                    const std::vector<std::string>& keys);

}  // namespace octavo
