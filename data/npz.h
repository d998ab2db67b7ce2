// NumPy's .npz format: a zip archive of .npy files, stored or deflated.

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/array.h"
#include "data/data_file.h"

struct zip;

namespace octavo {

bool IsNpzFile(const DataFile& file);

// Each failure is an Error that names the file.
class NpzReader {
 public:
  explicit NpzReader(const DataFile& file);

  // The arrays' names, without ".npy".
  const std::vector<std::string>& keys() const { return keys_; }
  bool contains(const std::string& key) const;
  Array Open(const std::string& key) const;
  // Whether it holds only arrays that an NpzWriter wrote.
  bool IsWritten() const;

 private:
  std::string name_;
  std::shared_ptr<zip> archive_;
  std::vector<std::string> keys_;
};

// Collects arrays piece by piece, in scratch files.
class NpzWriter final : public ArraySink {
 public:
  void Add(const std::string& key, ElementType type, const Extents& shape) override;
  void Append(size_t array, std::span<const std::byte> elements) override;

  // As WriteFile does: all or nothing. Equal arrays give equal bytes.
  void Write(const std::filesystem::path& path) const;
  // Likewise for one array alone, as an .npy file.
  void WriteArray(size_t array, const std::filesystem::path& path) const;

 private:
  std::vector<DataFile> files_;
};

}  // namespace octavo
