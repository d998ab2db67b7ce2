// All that changes as training goes on, and its file.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "graph/ir/attributes.h"

namespace octavo::training {

struct Checkpoint {
  uint64_t run = 0;    // A hash of all that decides the result.
  int32_t epochs = 0;  // That are done.
  int32_t best_epoch = 0;
  double best_loss = 0;
  Floats values;
  Floats best_values;
  Floats mean_gradient;  // Adam's two averages.
  Floats mean_square;
};

void WriteCheckpoint(const std::filesystem::path& path, const Checkpoint& state);
// Nothing if there is no such file. An Error if it is something else, or damaged.
std::optional<Checkpoint> ReadCheckpoint(const std::filesystem::path& path);

}  // namespace octavo::training
