#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "hosted/aligned_buffer.h"
#include "tools/bench/load.h"

namespace octavo::bench {

ModelBytes LoadModelBytes(const std::string& path, const std::vector<std::string>& input_shapes,
                          const std::string& /*signature*/) {
  if (!input_shapes.empty())
    throw std::runtime_error(
        "this build cannot resize a model; use `octavo convert --input-shape`");
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  if (error) throw std::runtime_error(path + ": " + error.message());
  const auto buffer = std::make_shared<AlignedBuffer>(size);
  if (!std::ifstream(path, std::ios::binary)
           .read(reinterpret_cast<char*>(buffer->span().data()),
                 static_cast<std::streamsize>(size))) {
    throw std::runtime_error(path + ": cannot read it");
  }
  return {buffer, buffer->span()};
}

}  // namespace octavo::bench
