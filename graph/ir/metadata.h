// The notes that a model carries for the tools. None changes what it computes.

#pragma once

#include <string_view>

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
// TensorFlow Lite's description of a source's inputs and outputs, as it was stored; the zip archive
// of the files that it names; and the names of those tensors, each ended by a zero byte.
inline constexpr char kDescriptionKey[] = "tflite.description";
inline constexpr char kDescriptionFilesKey[] = "tflite.description_files";
inline constexpr char kDescribedTensorsKey[] = "tflite.described_tensors";
// What the source says of one tensor, whose name ends the key: an input's preprocessing, in the
// form of kPreprocessingKey, and the names of an output's classes, one on each line.
inline constexpr char kInputPreprocessingPrefix[] = "octavo.input_preprocessing/";
inline constexpr char kLabelNamesPrefix[] = "octavo.label_names/";
// An entry of an .onnx source's own metadata, whose key ends this one.
inline constexpr char kOnnxMetadataPrefix[] = "onnx.metadata/";

// Those that decide how data is read, and so go with the model into a .tflite file.
inline bool IsExportedKey(std::string_view key) {
  return key == kPreprocessingKey || key == kStateLinksKey ||
         key.starts_with(kInputPreprocessingPrefix);
}

}  // namespace octavo
