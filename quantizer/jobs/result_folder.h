// The results of a run as a folder, with one .npz file for each sample.

#pragma once

#include <filesystem>

#include "data/npz.h"

namespace octavo::jobs {

// Nothing in the folder changes until Commit. Each failure is an Error.
class ResultFolder final : public ArraySink {
 public:
  // It makes the folder if need be. `inputs` are the command's, which it must not lie in. Without
  // `force`, it refuses to replace a file that Octavo did not write.
  ResultFolder(std::filesystem::path folder, const std::vector<std::string>& inputs, bool force);
  ~ResultFolder() override;
  ResultFolder(const ResultFolder&) = delete;
  ResultFolder& operator=(const ResultFolder&) = delete;

  bool takes_samples_apart() const override { return true; }
  void Add(const std::string& key, ElementType type, const Extents& shape) override;
  void Append(size_t array, std::span<const std::byte> elements) override;
  void EndSample() override;

  // Puts the files in place of all those of an earlier run.
  void Commit();

 private:
  std::filesystem::path folder_;
  std::filesystem::path staging_;
  std::vector<std::filesystem::path> earlier_;
  NpzWriter sample_;
  size_t count_ = 0;
};

}  // namespace octavo::jobs
