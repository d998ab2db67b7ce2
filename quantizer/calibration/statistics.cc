// Statistics as a file.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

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
  if (preprocessing != other.preprocessing)
    throw Error("its pictures were preprocessed in another way than those before it");
  samples += other.samples;
  for (auto& [key, histogram] : tensors) histogram.Merge(other.tensors.at(key));
}

// Of each node's operator and operands, with their shapes and all their constant bytes.
uint64_t Fingerprint(const Graph& graph) {
  uint64_t hash = 0xCBF29CE484222325;
  const auto add = [&](std::span<const std::byte> bytes) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
      hash = std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29);
    }
  };
  for (const Node& node : graph.nodes) {
    add(std::as_bytes(std::span(std::string_view(node.op->name))));
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *ids) {
        const TensorView tensor = graph.View(id);
        Ints signature(tensor.shape.begin(), tensor.shape.end());
        signature.insert(signature.end(), {tensor.shape.rank(), static_cast<int32_t>(tensor.type)});
        add(std::as_bytes(std::span(signature)));
        add(tensor.data);
      }
    }
    const GraphNode view(graph, node);
    for (int i = 0; i < view.attribute_count(); ++i) {
      add(std::as_bytes(view.ints(view.attribute_at(i).name)));
      add(std::as_bytes(view.floats(view.attribute_at(i).name)));
    }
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
      builder,
      statistics::CreateStatisticsDirect(builder, kVersion, statistics.model, statistics.samples,
                                         &tensors, statistics.preprocessing.c_str()));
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
  // Tensors that shared one list of counts would each get a copy.
  if (stored.tensors()->size() > aligned_bytes.size() / Histogram::kBinsPerSign)
    throw Error("the statistics list more tensors than they have counts for");
  Statistics result{
      stored.model(), stored.samples(), {}, flatbuffers::GetString(stored.preprocessing())};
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
