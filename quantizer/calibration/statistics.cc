// Statistics as a file.

#include <algorithm>
#include <cmath>

#include "graph/recurrent/expand.h"
#include "quantizer/calibration/calibrate.h"
#include "schema/statistics_generated.h"
#include "support/error.h"
#include "support/flat_list.h"

namespace octavo {
namespace {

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

const Histogram* Statistics::Find(std::string_view tensor) const {
  const auto found = tensors.find(std::string(WithoutStep(tensor)));
  return found == tensors.end() ? nullptr : &found->second;
}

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
    throw Error("its images or sounds were preprocessed in another way than those before it");
  samples += other.samples;
  std::erase_if(sample_types, [&](const auto& entry) {
    return std::ranges::count(other.sample_types, entry) == 0;
  });
  for (auto& [key, histogram] : tensors) histogram.Merge(other.tensors.at(key));
}

Bytes EncodeStatistics(const Statistics& statistics) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<statistics::Tensor>> tensors;
  for (const auto& [name, histogram] : statistics.tensors) {
    flatbuffers::Optional<uint8_t> type = flatbuffers::nullopt;
    if (statistics.sample_types.contains(name))
      type = static_cast<uint8_t>(statistics.sample_types.at(name));
    tensors.push_back(statistics::CreateTensorDirect(
        builder, name.c_str(), histogram.range.min, histogram.range.max, histogram.top_octave,
        &histogram.counts, histogram.levels ? &*histogram.levels : nullptr, type));
  }
  statistics::FinishStatisticsBuffer(
      builder, statistics::CreateStatisticsDirect(builder, statistics.version, statistics.model,
                                                  statistics.samples, &tensors,
                                                  statistics.preprocessing.c_str()));
  return AsBytes<uint8_t>({builder.GetBufferPointer(), builder.GetSize()});
}

bool IsStatisticsFile(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && statistics::StatisticsBufferHasIdentifier(bytes.data());
}

Statistics DecodeStatistics(std::span<const std::byte> aligned_bytes) {
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t*>(aligned_bytes.data()),
      std::min<size_t>(aligned_bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!statistics::VerifyStatisticsBuffer(verifier))
    throw Error("not a file of 'octavo calibrate', or a damaged one");
  const statistics::Statistics& stored = *statistics::GetStatistics(aligned_bytes.data());
  if (stored.version() < 1 || stored.version() > Statistics::kVersion) {
    throw Error("the statistics have version {}, and this Octavo reads up to {}", stored.version(),
                Statistics::kVersion);
  }
  // Tensors that shared one list of counts would each get a copy.
  if (stored.tensors()->size() > aligned_bytes.size() / Histogram::kBinsPerSign)
    throw Error("the statistics list more tensors than they have counts for");
  Statistics result{
      stored.model(), stored.samples(), {}, flatbuffers::GetString(stored.preprocessing())};
  result.version = stored.version();
  for (const statistics::Tensor* tensor : *stored.tensors()) {
    Histogram& histogram = result.tensors[tensor->name()->str()];
    histogram.range = {tensor->min(), tensor->max()};
    histogram.top_octave = tensor->top_octave();
    histogram.counts = ToVector(tensor->counts());
    if (tensor->levels() != nullptr) histogram.levels = ToVector(tensor->levels());
    if (const auto type = tensor->sample_type())
      result.sample_types[tensor->name()->str()] = static_cast<DataType>(*type);
    if (!IsSound(histogram))
      throw Error("the statistics of tensor '{}' are damaged", tensor->name()->str());
  }
  return result;
}

}  // namespace octavo
