// The kinds of file that hold samples of one input.

#pragma once

#include <filesystem>
#include <memory>

#include "data/dataset.h"

namespace octavo {

enum class DataFormat : uint8_t { kUnknown, kNumPy, kImage, kSound, kRaw, kTable };
inline constexpr char kKnownFormats[] =
    ".npy, .npz, .png, .jpg, .webp, .bmp, .wav, .flac, .ogg, .mp3, .bin, .csv or .tsv";

DataFormat FormatOfExtension(const std::filesystem::path& path);

// By content where the format has a signature, and otherwise by the extension of `path`.
std::unique_ptr<InputSource> OpenSingleInputFile(const DataFile& file,
                                                 const std::filesystem::path& path,
                                                 const TensorView& tensor,
                                                 const DataOptions& options);

}  // namespace octavo
