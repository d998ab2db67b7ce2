// The notes that a model carries for the tools. None changes what it computes.

#pragma once

namespace octavo {

// The recipe that made the model, as TOML.
inline constexpr char kRecipeMetadataKey[] = "octavo.recipe";
// How images and sounds become its input, as lines of KEY=VALUE.
inline constexpr char kPreprocessingKey[] = "octavo.preprocessing";
// Its state links, as lines of OUTPUT=INPUT in indices.
inline constexpr char kStateLinksKey[] = "octavo.state_links";
// The signature of a .tflite source: its key, then the name of each input and output, each ended
// by a zero byte.
inline constexpr char kSignatureKey[] = "tflite.signature";

// Those that decide how data is read, and so go with the model into a .tflite file.
inline constexpr const char* kExportedKeys[] = {kPreprocessingKey, kStateLinksKey};

}  // namespace octavo
