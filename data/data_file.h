// An open file that is read in pieces, so that its size costs no memory.

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace octavo {

// Of one array or sound. They are unpacked into scratch files, so this bounds disk space.
inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{64} << 30;

// Copies share the file. Each failure is an Error that starts with name().
class DataFile {
 public:
  static DataFile Open(const std::filesystem::path& path);
  // An empty file in the temporary folder that vanishes with its last copy. It holds data that
  // had to be unpacked or rearranged, and takes that data's name.
  static DataFile Scratch(std::string name);

  // Bytes in memory that outlive it, which read as a file's do.
  static DataFile View(std::string name, std::span<const std::byte> bytes);

  DataFile Renamed(std::string name) const;

  const std::string& name() const { return name_; }
  int descriptor() const { return ::fileno(file_.get()); }
  uint64_t size() const;

  // Fills all of `bytes`. Several threads may call it at once.
  void Read(uint64_t offset, std::span<std::byte> bytes) const;
  // Up to `count` bytes: fewer if the file ends first.
  std::string ReadText(uint64_t offset, size_t count) const;
  void Append(std::span<const std::byte> bytes);  // For scratch files.

 private:
  DataFile(std::string name, int descriptor, const char* action);
  DataFile() = default;
  [[noreturn]] void ThrowErrno(const char* action) const;

  std::string name_;
  std::shared_ptr<std::FILE> file_;  // Null for a view.
  std::span<const std::byte> view_;
};

}  // namespace octavo
