#include "data/data_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "support/error.h"

namespace octavo {

DataFile::DataFile(std::string name, int descriptor, const char* action) : name_(std::move(name)) {
  std::FILE* file = descriptor < 0 ? nullptr : ::fdopen(descriptor, "rb");
  if (file == nullptr) ThrowErrno(action);
  file_.reset(file, [](std::FILE* open) { std::fclose(open); });
}

DataFile DataFile::Open(const std::filesystem::path& path) {
  DataFile file(path.string(), ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "read");
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    throw Error("{}: cannot read: it is not a regular file", file.name());
  }
  return file;
}

DataFile DataFile::Scratch(std::string name) {
  const char* folder = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/octavo-XXXXXX", folder && *folder ? folder : "/tmp");
  DataFile file(std::move(name), ::mkstemp(path.data()), "make a scratch file (see TMPDIR)");
  ::unlink(path.c_str());
  return file;
}

DataFile DataFile::View(std::string name, std::span<const std::byte> bytes) {
  DataFile file;
  file.name_ = std::move(name);
  file.view_ = bytes;
  return file;
}

DataFile DataFile::Renamed(std::string name) const {
  DataFile file = *this;
  file.name_ = std::move(name);
  return file;
}

void DataFile::ThrowErrno(const char* action) const {
  const int cause = errno;
  throw Error(ErrorKind::kSystem, "{}: cannot {}: {}", name_, action, std::strerror(cause));
}

uint64_t DataFile::size() const {
  if (!file_) return view_.size();
  struct stat info{};
  if (::fstat(descriptor(), &info) != 0) ThrowErrno("read");
  return info.st_size;
}

void DataFile::Read(uint64_t offset, std::span<std::byte> bytes) const {
  if (!file_) {
    if (offset + bytes.size() > view_.size()) throw Error("{}: it is cut short", name_);
    std::ranges::copy(view_.subspan(offset, bytes.size()), bytes.begin());
    return;
  }
  while (!bytes.empty()) {
    const ssize_t count =
        ::pread(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count == 0) throw Error("{}: the file is cut short", name_);
    if (count < 0 && errno != EINTR) ThrowErrno("read");
    if (count < 0) continue;
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string DataFile::ReadText(uint64_t offset, size_t count) const {
  const uint64_t end = size();
  std::string text(std::min<uint64_t>(count, end - std::min(offset, end)), '\0');
  Read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void DataFile::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) ThrowErrno("write a scratch file (see TMPDIR)");
    if (count > 0) bytes = bytes.subspan(count);
  }
}

}  // namespace octavo
