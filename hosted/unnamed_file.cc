#include "hosted/unnamed_file.h"

#ifdef __linux__
#include <fcntl.h>
#include <unistd.h>

#include <string>
#endif

namespace octavo {

#ifdef __linux__

constexpr char kDescriptors[] = "/proc/self/fd/";

int OpenUnnamedFile(const char* folder) {
  if (::access(kDescriptors, X_OK) != 0) return -1;
  return ::open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
}

bool NameFile(int unnamed, const char* name) {
  const std::string source = kDescriptors + std::to_string(unnamed);
  return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

#else

int OpenUnnamedFile(const char* /*folder*/) { return -1; }
bool NameFile(int /*unnamed*/, const char* /*name*/) { return false; }

#endif

}  // namespace octavo
