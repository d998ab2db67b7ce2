// How octavo-bench gets a model. The hosted build reads any format, and the static one .octavo.

#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace octavo::bench {

struct ModelBytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;  // An .octavo file, suitably aligned.
};

// Throws a std::runtime_error that names the file.
ModelBytes LoadModelBytes(const std::string& path, const std::vector<std::string>& input_shapes,
                          const std::string& signature);

}  // namespace octavo::bench
