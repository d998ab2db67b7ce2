// WAV files as samples of a waveform model.

#pragma once

#include "tools/data/array.h"

namespace octavo {

// Consecutive windows of the input's length, the last padded with silence. Channels are averaged,
// and values run from -1 to 1, or over all of an int16 input that has no scale.
Array ReadWave(const DataFile& file, const TensorView& tensor);

}  // namespace octavo
