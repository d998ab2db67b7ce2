// The zip archive that may follow a .tflite model, with the files that its metadata names.
//
// A zip archive holds offsets from the start of its file. So one that is taken out of a model, or
// put behind another, needs those moved.

#pragma once

#include <optional>
#include <span>
#include <string>

#include "graph/ir/attributes.h"

namespace octavo::tflite {

// The archive at the end of `file`, as a file of its own. Empty if there is none, or it is damaged.
std::string DetachArchive(std::span<const std::byte> file);

// Does nothing unless `archive` is a whole one.
void AttachArchive(std::string archive, Bytes& file);

// Nothing if the entry is absent, damaged or larger than `limit`.
std::optional<std::string> ReadEntry(const std::string& archive, const char* name, size_t limit);

}  // namespace octavo::tflite
