// Reading and writing whole files. Each failure is an Error that names the path and the cause.

#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>

#include "hosted/aligned_buffer.h"

namespace octavo {

AlignedBuffer ReadFile(const std::filesystem::path& path);

// Afterwards `path` holds all of `bytes`, or after a failure or a kill what it held before. No
// partial file is left beside it.
void WriteFile(const std::filesystem::path& path, std::span<const std::byte> bytes);
// The same, for contents that come in pieces. An empty piece ends them.
void WriteFile(const std::filesystem::path& path,
               const std::function<std::span<const std::byte>()>& next_piece);

}  // namespace octavo
