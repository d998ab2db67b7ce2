// Statistics as a file.

#include <algorithm>
#include <cmath>

#include "quantizer/calibration/calibrate.h"
#include "quantizer/error.h"
#include "quantizer/flat_list.h"
#include "schema/statistics_generated.h"

namespace octavo {
namespace {

constexpr uint32_t kVersion = 1;

bool IsSound(const Histogram& histogram) {
  const auto finite = [](double value) { return std::isfinite(value); };
  const auto countable = [](double count) { return count >= 0 && count < 1e30; };
  const Floats levels = histogram.levels.value_or(Floats());
  return histogram.counts.size() == Histogram().counts.size() &&
         histogram.top_octave >= Histogram::kOctaves && histogram.top_octave < 255 &&
         histogram.range.Contains({}) && finite(histogram.range.min) &&
         finite(histogram.range.max) && std::ranges::all_of(histogram.counts, countable) &&
         levels.size() <= Histogram::kMaxLevels && std::ranges::all_of(levels, finite);
}

}  // namespace

void Statistics::Merge(const Statistics& other) {
  if (samples == 0) {
    *this = other;
    return;
  }
  const auto name = [](const auto& entry) -> const std::string& { return entry.first; };
  if (model != other.model || !std::ranges::equal(tensors, other.tensors, {}, name, name)) {
    throw Error("its statistics are from another model or recipe than those before it");
  }
  samples += other.samples;
  for (auto& [key, histogram] : tensors) histogram.Merge(other.tensors.at(key));
}

// FNV-1a over each node's operator, and the first bytes of its constants.
uint64_t Fingerprint(const Graph& graph) {
  uint64_t hash = 0xCBF29CE484222325;
  const auto add = [&](std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes.first(std::min<size_t>(bytes.size(), 4096))) {
      hash = (hash ^ static_cast<uint64_t>(byte)) * 0x100000001B3;
    }
  };
  for (const Node& node : graph.nodes) {
    add(std::as_bytes(std::span(std::string_view(node.op->name))));
    for (const TensorId id : node.inputs) add(graph.View(id).data);
  }
  return hash;
}

Bytes EncodeStatistics(const Statistics& statistics) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<statistics::Tensor>> tensors;
  for (const auto& [name, histogram] : statistics.tensors) {
    tensors.push_back(statistics::CreateTensorDirect(
        builder, name.c_str(), histogram.range.min, histogram.range.max, histogram.top_octave,
        &histogram.counts, histogram.levels ? &*histogram.levels : nullptr));
  }
  statistics::FinishStatisticsBuffer(
      builder, statistics::CreateStatisticsDirect(builder, kVersion, statistics.model,
                                                  statistics.samples, &tensors));
  return AsBytes<uint8_t>({builder.GetBufferPointer(), builder.GetSize()});
}

Statistics DecodeStatistics(std::span<const std::byte> aligned_bytes) {
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t*>(aligned_bytes.data()),
      std::min<size_t>(aligned_bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!statistics::VerifyStatisticsBuffer(verifier))
    throw Error("not a file of 'octavo calibrate', or a damaged one");
  const statistics::Statistics& stored = *statistics::GetStatistics(aligned_bytes.data());
  if (stored.version() != kVersion) {
    throw Error("the statistics have version {}, and this Octavo reads {}", stored.version(),
                kVersion);
  }
  Statistics result{stored.model(), stored.samples(), {}};
  for (const statistics::Tensor* tensor : *stored.tensors()) {
    Histogram& histogram = result.tensors[tensor->name()->str()];
    histogram.range = {tensor->min(), tensor->max()};
    histogram.top_octave = tensor->top_octave();
    histogram.counts = ToVector(tensor->counts());
    if (tensor->levels() != nullptr) histogram.levels = ToVector(tensor->levels());
    if (!IsSound(histogram))
      throw Error("the statistics of tensor '{}' are damaged", tensor->name()->str());
  }
  return result;
}

}  // namespace octavo
