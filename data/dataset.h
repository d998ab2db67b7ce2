// Opens the user's data as samples for a model.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "data/array.h"
#include "data/feeder.h"
#include "data/preprocessing.h"
#include "data/source.h"

namespace octavo {

// The values of one input in each sample.
class InputSource {
 public:
  virtual ~InputSource() = default;
  virtual size_t size() const = 0;
  // The type that all its values were saved in, if that is int8, uint8 or int16.
  virtual std::optional<DataType> code_type() const { return {}; }
  // As Samples::ShapeOf.
  virtual std::optional<Shape> ShapeOf(size_t /*sample*/) const { return {}; }
  virtual void Read(size_t sample, const TensorView& tensor, std::span<std::byte> stored) const = 0;
};

// What data of a quantized input's own type stands for.
enum class Integers : uint8_t { kStored, kReal };

struct DataOptions {
  Streaming streaming = {};  // Inputs that it feeds need no data.
  Preprocessing preprocessing = {};
  std::optional<bool> header = {};  // Whether a table's first row of numbers names its columns.
  std::optional<Integers> integers = {};  // Stored, by default.
  // Another model that will be given the same samples. It is an Error, unless `integers` settles
  // it, if that would take as stored integers what the first takes as other real values.
  const Model* second = nullptr;
  // Cuts off the ends of a decoder's texts that their mask hides, where otherwise that is an Error.
  bool unpad = false;
};

// Every failure is an Error that names the file.
std::unique_ptr<Samples> OpenSamples(const DataSource& data, const Model& model,
                                     const DataOptions& options = {});

// An array of one sample, or of many along a new first axis or along the batch axis. Axes of length
// 1 do not count, and the tensor's `open_axes` take the array's extents.
std::unique_ptr<InputSource> OpenArraySource(Array array, const TensorView& tensor);

// Converts real values, or checks plain integers. An Error for one that the tensor cannot take.
void StoreNumbers(std::span<const double> numbers, const TensorView& tensor,
                  std::span<std::byte> stored);

}  // namespace octavo
