// A data set as the quantizer sees it: samples in a stable order, fetched one at a time, so that
// memory does not grow with their number.

#pragma once

#include <cstddef>
#include <span>

#include "runtime/tensor.h"

namespace octavo {

class Samples {
 public:
  virtual ~Samples() = default;

  virtual size_t size() const = 0;

  // Writes the value that one sample gives to one input of a model, in that tensor's own type.
  // Throws an Error that names the file and the sample if it does not fit or is not finite.
  // Several threads may call it at once.
  virtual void Read(size_t sample, size_t input, const TensorView& tensor,
                    std::span<std::byte> stored) const = 0;
};

}  // namespace octavo
