#include "formats/tflite/metadata.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "formats/tflite/archive.h"
#include "graph/ir/metadata.h"
#include "schema/tflite_metadata_generated.h"
#include "support/error.h"

namespace octavo::tflite {
namespace {

constexpr char kDescriptionEntry[] = "TFLITE_METADATA";
constexpr size_t kMaxChannels = 4;
// A small archive can stand for any amount of text, and every output may name a file.
constexpr size_t kMaxLabelBytes = 16 << 20;
constexpr size_t kMaxLabels = 1 << 18;
constexpr size_t kMaxLabelFiles = 16;

// The names of the inputs and then of the outputs, each ended by a zero byte.
std::string NamesOfEnds(const Graph& graph) {
  std::string names;
  for (const std::vector<TensorId>* ids : {&graph.inputs, &graph.outputs}) {
    for (const TensorId id : *ids) names += graph[id].name + '\0';
  }
  return names;
}

// As lines of KEY=VALUE, by the names of the flags.
std::string PreprocessingOf(const metadata::TensorMetadata& input, DataType type) {
  const metadata::Content* content = input.content();
  if (const auto* audio = content != nullptr ? content->properties_as_AudioProperties() : nullptr) {
    const bool plausible = audio->sample_rate() > 0 && audio->sample_rate() <= 1'000'000;
    return plausible ? fmt::format("sample-rate={}\n", audio->sample_rate()) : "";
  }
  // TensorFlow Lite's task libraries give a uint8 input the pixels as they are, and so does Octavo.
  if (type == DataType::kUInt8) return {};
  for (size_t i = 0; i < flatbuffers::VectorLength(input.process_units()); ++i) {
    const auto* options = input.process_units()->Get(i)->options_as_NormalizationOptions();
    if (options == nullptr) continue;
    const Floats mean = ToVector(options->mean());
    const Floats deviation = ToVector(options->std());
    if (mean.empty() || deviation.empty() ||
        std::max(mean.size(), deviation.size()) > kMaxChannels ||
        !std::ranges::all_of(mean, [](float value) { return std::isfinite(value); }) ||
        !std::ranges::all_of(deviation, [](float value) { return std::isnormal(value); }))
      return {};
    return fmt::format("mean={}\nstd={}\n", fmt::join(mean, ","), fmt::join(deviation, ","));
  }
  return {};
}

// The first label file, as further ones are translations.
const char* LabelFileOf(const metadata::TensorMetadata& output) {
  for (size_t i = 0; i < flatbuffers::VectorLength(output.associated_files()); ++i) {
    const metadata::AssociatedFile& file = *output.associated_files()->Get(i);
    if (file.type() == metadata::FileType::TENSOR_AXIS_LABELS ||
        file.type() == metadata::FileType::TENSOR_VALUE_LABELS)
      return flatbuffers::GetCstring(file.name());
  }
  return nullptr;
}

void ReadDescription(const std::vector<uint8_t>& bytes, std::span<const std::byte> file,
                     Described described, Graph& graph) {
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  if (bytes.size() < 8 || !metadata::VerifyModelMetadataBuffer(verifier)) return;
  const std::string archive = DetachArchive(file);
  if (described.inputs && described.outputs) {
    graph.metadata[kDescriptionKey].assign(bytes.begin(), bytes.end());
    graph.metadata[kDescribedTensorsKey] = NamesOfEnds(graph);
    if (!archive.empty()) graph.metadata[kDescriptionFilesKey] = archive;
  }
  const auto* subgraphs = metadata::GetModelMetadata(bytes.data())->subgraphs();
  if (flatbuffers::VectorLength(subgraphs) == 0) return;

  // The lists go by position, so one of another length says nothing.
  const auto* inputs = subgraphs->Get(0)->inputs();
  described.inputs &= flatbuffers::VectorLength(inputs) == graph.inputs.size();
  for (size_t i = 0; described.inputs && i < graph.inputs.size(); ++i) {
    const octavo::Tensor& input = graph[graph.inputs[i]];
    const std::string steps = PreprocessingOf(*inputs->Get(i), input.type);
    if (!steps.empty()) graph.metadata[kInputPreprocessingPrefix + input.name] = steps;
  }
  const auto* outputs = subgraphs->Get(0)->outputs();
  described.outputs &= flatbuffers::VectorLength(outputs) == graph.outputs.size();
  size_t room = kMaxLabelBytes;
  for (size_t i = 0, files = 0; described.outputs && i < graph.outputs.size(); ++i) {
    const char* name = LabelFileOf(*outputs->Get(i));
    if (name == nullptr || ++files > kMaxLabelFiles) continue;
    const std::optional<std::string> labels = ReadEntry(archive, name, room);
    if (!labels || std::cmp_greater(std::ranges::count(*labels, '\n'), kMaxLabels)) continue;
    graph.metadata[kLabelNamesPrefix + graph[graph.outputs[i]].name] = *labels;
    room -= labels->size();
  }
}

}  // namespace

void ReadMetadata(const Source& source, Described described, Graph& graph) {
  const Model& model = source.model;
  bool unread = true;
  size_t kept_bytes = 0;
  for (size_t i = 0; i < flatbuffers::VectorLength(model.metadata()); ++i) {
    const Metadata& entry = *model.metadata()->Get(i);
    const std::string key = flatbuffers::GetString(entry.name());
    const bool present = entry.buffer() < flatbuffers::VectorLength(model.buffers());
    const auto read = [&] { return ToVector(model.buffers()->Get(entry.buffer())->data()); };
    if (key == kDescriptionEntry && present && std::exchange(unread, false))
      ReadDescription(read(), source.file, described, graph);
    if (!IsExportedKey(key) || graph.metadata.contains(key)) continue;
    if (!present)
      throw Error("metadata '{}' refers to buffer {}, which is absent", key, entry.buffer());
    const std::vector<uint8_t> value = read();
    source.budget.Require(kept_bytes += key.size() + value.size());
    graph.metadata[key].assign(value.begin(), value.end());
  }
}

ExportedMetadata MetadataToExport(const Graph& graph) {
  ExportedMetadata exported;
  for (const auto& [key, value] : graph.metadata) {
    if (IsExportedKey(key)) exported.entries[key] = value;
  }
  const auto note = [&](const char* key) {
    return graph.metadata.contains(key) ? graph.metadata.at(key) : "";
  };
  if (note(kDescribedTensorsKey) != NamesOfEnds(graph)) return exported;
  exported.entries[kDescriptionEntry] = note(kDescriptionKey);
  exported.archive = note(kDescriptionFilesKey);
  return exported;
}

}  // namespace octavo::tflite
