// How octavo-bench reads a model that needs converting. The static build converts none.

#pragma once

#include <memory>
#include <span>

#include "tools/bench/measure.h"

namespace octavo::bench {

struct ModelBytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;  // An .octavo file, suitably aligned.
};

// Throws a std::runtime_error that names the file.
ModelBytes ConvertModel(const Options& options);

}  // namespace octavo::bench
