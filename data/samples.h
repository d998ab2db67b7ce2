// A data set as the quantizer sees it: samples in a stable order, fetched one at a time, so that
// memory does not grow with their number.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "graph/ir/range.h"
#include "runtime/tensor.h"

namespace octavo {

class Samples {
 public:
  virtual ~Samples() = default;

  virtual size_t size() const = 0;
  // The sample's place in what the user gave, for messages.
  virtual size_t Number(size_t sample) const { return sample; }
  // The type that all the data for an input was saved in, if that is int8, uint8 or int16.
  virtual std::optional<DataType> CodeType(size_t /*input*/) const { return {}; }

  // The shape that a sample gives an input whose axes are open. Nothing if it is the model's own.
  virtual std::optional<Shape> ShapeOf(size_t /*sample*/, size_t /*input*/) const { return {}; }

  // Writes the value that one sample gives to one input of a model, in that tensor's own type.
  // The tensor has the sample's shape.
  // Throws an Error that names the file and the sample if it does not fit or is not finite.
  // Several threads may call it at once.
  virtual void Read(size_t sample, size_t input, const TensorView& tensor,
                    std::span<std::byte> stored) const = 0;
};

// Some of another set's samples, which must outlive it.
class SampleSubset final : public Samples {
 public:
  SampleSubset(const Samples& all, std::vector<size_t> chosen)
      : all_(all), chosen_(std::move(chosen)) {}

  size_t size() const override { return chosen_.size(); }
  size_t Number(size_t sample) const override { return all_.Number(chosen_[sample]); }
  std::optional<DataType> CodeType(size_t input) const override { return all_.CodeType(input); }
  std::optional<Shape> ShapeOf(size_t sample, size_t input) const override {
    return all_.ShapeOf(chosen_[sample], input);
  }
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override {
    all_.Read(chosen_[sample], input, tensor, stored);
  }

 private:
  const Samples& all_;
  std::vector<size_t> chosen_;
};

// Up to `limit` indices below `count`, evenly spread.
std::vector<size_t> SpreadIndices(size_t count, size_t limit);

// Unlike std::shuffle, it gives the same order with every standard library.
template <typename T, typename Random>
void Shuffle(std::vector<T>& values, Random& random) {
  for (size_t i = values.size(); i > 1; --i) std::swap(values[i - 1], values[random() % i]);
}

// The same on every machine. Values are uniform in their input's range, and codes cover their type.
class RandomSamples final : public Samples {
 public:
  explicit RandomSamples(size_t count, std::vector<Range> ranges = {})
      : count_(count), ranges_(std::move(ranges)) {}

  size_t size() const override { return count_; }
  void Read(size_t sample, size_t input, const TensorView& tensor,
            std::span<std::byte> stored) const override;

 private:
  size_t count_;
  std::vector<Range> ranges_;  // By input. Past the end: -1 to 1, or 0 for plain integers.
};

}  // namespace octavo
