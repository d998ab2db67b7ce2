// Ties saved statistics to the model that they were gathered on.

#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "quantizer/calibration/calibrate.h"

namespace octavo {

// Of the model's files, and of the signature and input shapes that `graph` was read from them with.
// It does not depend on what import makes of those, which changes between releases.
uint64_t Fingerprint(std::span<const std::byte> model,
                     std::span<const std::filesystem::path> external_data, const Graph& graph);

// What statistics of version 1 hold instead: a hash of the graph as that release imported it. So
// each change to import must be undone here, as the tests of released files check.
uint64_t Version1Fingerprint(Graph graph);

// Brings the statistics to the current version. An Error if they are of another model.
void AdoptStatistics(Statistics& statistics, uint64_t fingerprint, const Graph& graph);

}  // namespace octavo
