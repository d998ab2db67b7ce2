// Sound files as samples of a waveform model.

#pragma once

#include "data/array.h"

namespace octavo {

// Both throw an Error that names the file.

int SampleRateOf(const DataFile& file);

// Consecutive windows of the input's length, the last padded with silence. Channels are averaged,
// and values run from -1 to 1, or over all of an int16 input that has no scale. The sound is
// resampled to `sample_rate`, unless that is 0. An input of open length takes it whole.
Array ReadSound(const DataFile& file, const TensorView& tensor, double sample_rate);

}  // namespace octavo
