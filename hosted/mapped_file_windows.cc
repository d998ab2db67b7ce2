// Windows cannot put other memory in a mapping's place, so the file is read whole, and stays.

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <new>

#include "hosted/mapped_file.h"

namespace octavo {
namespace {

constexpr std::align_val_t kAlignment{kArenaAlignment};

}  // namespace

MappedFile::~MappedFile() { ::operator delete(bytes_.data(), kAlignment); }

Status MappedFile::Open(const char* path) {
  std::error_code error;
  const auto size = static_cast<size_t>(std::filesystem::file_size(path, error));
  if (error) return InvalidArgument("cannot read: {}", error.message().c_str());
  bytes_ = {static_cast<std::byte*>(::operator new(size, kAlignment)), size};
  std::ifstream file(path, std::ios::binary);
  if (file.read(reinterpret_cast<char*>(bytes_.data()), static_cast<std::streamsize>(size)))
    return {};
  return InvalidArgument("cannot read: {}", std::strerror(errno));
}

void MappedFile::Bound(const ModelNode& /*first*/, const BoundCall& /*call*/) {}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
Status MappedFile::Detach(const Model& /*model*/) { return {}; }

}  // namespace octavo
