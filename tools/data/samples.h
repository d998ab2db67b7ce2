// Opens the user's data as samples for a model.

#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "quantizer/model/feeder.h"
#include "tools/data/array.h"
#include "tools/data/pictures.h"

namespace octavo {

// The values of one input in each sample.
class InputSource {
 public:
  virtual ~InputSource() = default;
  virtual size_t size() const = 0;
  virtual void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const = 0;
};

struct DataOptions {
  Streaming streaming = {};  // Inputs that it feeds need no data.
  Preprocessing pictures = {};
};

// Every failure is an Error that names the file.
std::unique_ptr<Samples> OpenSamples(const std::filesystem::path& path, const Model& model,
                                     const DataOptions& options = {});

// Whether the file is a picture, or the folder holds any.
bool HoldsPictures(const std::filesystem::path& path);

// An array of one sample, or of many along a new first axis or along the batch axis. Axes of length
// 1 do not count.
std::unique_ptr<InputSource> OpenArraySource(Array array, const TensorView& tensor);

// Converts real values, or checks plain integers. An Error for one that the tensor cannot take.
void StoreNumbers(std::span<const double> numbers, const TensorView& tensor,
                  std::span<std::byte> stored);

}  // namespace octavo
