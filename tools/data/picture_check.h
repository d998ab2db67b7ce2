// The decoder, stb_image, believes the sizes and tables that a file states. This stands before it.

#pragma once

#include <string_view>

namespace octavo {

// An Error unless the file, of under 2 GiB, is a PNG, JPEG or BMP that is safe to decode.
void CheckPicture(std::string_view file);

}  // namespace octavo
