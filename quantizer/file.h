// Reading and writing whole files. Each failure is an Error that names the path and the cause.

#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "quantizer/model/aligned_buffer.h"

namespace octavo {

AlignedBuffer ReadFile(const std::filesystem::path& path);

// Writes beside `path` and renames over it, so that it holds either all of `bytes` or, after any
// failure, what it held before.
void WriteFile(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace octavo
