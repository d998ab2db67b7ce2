#include "quantizer/jobs/result_folder.h"

#include <algorithm>
#include <random>

#include "quantizer/jobs/outputs.h"
#include "support/error.h"

namespace octavo::jobs {
namespace {

namespace fs = std::filesystem;

bool IsResultName(const fs::path& path) {
  const std::string stem = path.stem().string();
  return path.extension() == ".npz" && stem.find_first_not_of("0123456789") == std::string::npos;
}

void Check(const std::error_code& error, const fs::path& path) {
  if (error)
    throw Error(ErrorKind::kSystem, "{}: cannot write: {}", path.string(), error.message());
}

}  // namespace

ResultFolder::ResultFolder(fs::path folder, const std::vector<std::string>& inputs, bool force)
    : folder_(std::move(folder)),
      staging_(folder_ / fmt::format(".octavo-{:08x}", std::random_device()())) {
  std::error_code error;
  const bool made = fs::create_directory(folder_, error);
  Check(error, folder_);
  try {
    CheckOutputPaths({(folder_ / "0.npz").string()}, inputs);
  } catch (const Error&) {
    if (made) fs::remove(folder_, error);
    throw;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const fs::path& path = entry.path();
    if (!IsResultName(path)) continue;
    CheckOutputPaths({path.string()}, inputs);
    if (!force) CheckReplaceable(path, FileKind::kResults, "--force");
    earlier_.push_back(path);
  }
  fs::create_directory(staging_, error);
  Check(error, folder_);
}

ResultFolder::~ResultFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void ResultFolder::Add(const std::string& key, ElementType type, const Extents& shape) {
  sample_.Add(key, type, shape);
}

void ResultFolder::Append(size_t array, std::span<const std::byte> elements) {
  sample_.Append(array, elements);
}

void ResultFolder::EndSample() {
  std::exchange(sample_, {}).Write(staging_ / std::to_string(count_++));
}

void ResultFolder::Commit() {
  std::error_code error;
  for (const fs::path& path : earlier_) {
    fs::remove(path, error);
    Check(error, path);
  }
  const size_t digits = std::max<size_t>(std::to_string(count_ - 1).size(), 3);
  for (size_t i = 0; i < count_; ++i) {
    const fs::path path = folder_ / fmt::format("{:0{}}.npz", i, digits);
    fs::rename(staging_ / std::to_string(i), path, error);
    Check(error, path);
  }
}

}  // namespace octavo::jobs
