// PNG, JPEG, WebP and BMP files as pixels.

#pragma once

#include <cstdint>
#include <vector>

#include "data/data_file.h"

namespace octavo {

struct DecodedImage {
  int width = 0;
  int height = 0;
  std::vector<uint16_t> rgba = {};  // Row by row. The 255 of an 8-bit file is 65535.
  int orientation = 1;              // EXIF's, from 1 to 8, and not yet applied.
};

// The format is told by the content. An Error for a file that is damaged, or past a limit.
DecodedImage DecodeImage(const DataFile& file);

}  // namespace octavo
