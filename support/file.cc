#include "support/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <string>
#include <utility>

#include "hosted/unnamed_file.h"
#include "support/error.h"

namespace octavo {
namespace {

[[noreturn]] void ThrowErrno(const char* action, const std::filesystem::path& path) {
  const int cause = errno;
  throw Error(ErrorKind::kSystem, "{}: cannot {}: {}", path.string(), action, std::strerror(cause));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

bool WriteAll(int descriptor, const std::function<std::span<const std::byte>()>& next_piece) {
  for (std::span<const std::byte> bytes; !bytes.empty() || !(bytes = next_piece()).empty();) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace

AlignedBuffer ReadFile(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (file.get() < 0 || ::fstat(file.get(), &info) != 0) ThrowErrno("read", path);
  if (!S_ISREG(info.st_mode)) {
    throw Error("{}: cannot read: it is {}", path.string(),
                S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
  }
  AlignedBuffer buffer(info.st_size);
  for (std::span<std::byte> rest = buffer.span(); !rest.empty();) {
    const ssize_t count = ::read(file.get(), rest.data(), rest.size());
    if (count == 0) throw Error("{}: cannot read: it shrank meanwhile", path.string());
    if (count < 0 && errno != EINTR) ThrowErrno("read", path);
    if (count > 0) rest = rest.subspan(count);
  }
  return buffer;
}

void WriteFile(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  WriteFile(path, [&] { return std::exchange(bytes, {}); });
}

void WriteFile(const std::filesystem::path& path,
               const std::function<std::span<const std::byte>()>& next_piece) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // Such as /dev/null, which a rename would destroy.
    const Descriptor device(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (device.get() < 0 || !WriteAll(device.get(), next_piece)) ThrowErrno("write", path);
    return;
  }
  // A symbolic link stays one: the file that it points at is replaced.
  const std::filesystem::path target = exists ? std::filesystem::canonical(path) : path;
  const std::filesystem::path folder = std::filesystem::absolute(target).parent_path();
  const std::filesystem::path temporary =
      folder / fmt::format(".octavo-{:08x}.tmp", std::random_device()());
  const int unnamed = OpenUnnamedFile(folder.c_str());
  const Descriptor file(
      unnamed >= 0 ? unnamed
                   : ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) ThrowErrno("write", path);
  if (exists) (void)::fchmod(file.get(), old.st_mode & 0777);  // Not every file system has modes.
  try {
    if (!WriteAll(file.get(), next_piece) || ::fsync(file.get()) != 0) ThrowErrno("write", path);
    if (unnamed >= 0 && NameFile(unnamed, target.c_str())) return;
    // Only a rename can replace a file.
    if ((unnamed >= 0 && !NameFile(unnamed, temporary.c_str())) ||
        ::rename(temporary.c_str(), target.c_str()) != 0) {
      ThrowErrno("write", path);
    }
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

}  // namespace octavo
