#include "quantizer/verify/layers.h"

#include <algorithm>
#include <map>

#include "quantizer/error.h"
#include "quantizer/model/summary.h"
#include "quantizer/model/values.h"
#include "quantizer/recurrent/expand.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/dynamic.h"

namespace octavo {
namespace {

constexpr int kHistogramBins = 48;

// A tensor of the second model and its counterpart in the first.
struct Pair {
  TensorId first;
  TensorId second;
  TensorId range;  // If the second's is found at run time.
  int first_node;  // -1 for inputs.
  int second_node;
  LayerResult result;
  size_t owner = 0;  // The pair that keeps the result: all steps of an inner tensor share one.
  int64_t values = 0;
};

bool HasNominalScale(const TensorView& tensor) {
  return tensor.type == DataType::kInt8 && tensor.is_quantized() &&
         tensor.quantization.scale() == 1 && tensor.zero_point() == 0;
}

std::vector<Pair> FindPairs(const Model& first, const Model& second) {
  std::map<std::string_view, TensorId> sources;
  for (int i = 0; i < first.arena_tensor_count(); ++i) {
    const TensorView tensor = first.tensor(TensorId{i});
    if (tensor.kind == TensorKind::kActivation && !HasNominalScale(tensor)) {
      sources.try_emplace(first.source(tensor.id), tensor.id);
    }
  }
  std::vector<Pair> pairs;
  std::map<std::string_view, size_t> owners;
  for (int i = 0; i < second.arena_tensor_count(); ++i) {
    const TensorView tensor = second.tensor(TensorId{i});
    const auto source = sources.find(second.source(tensor.id));
    if (tensor.kind != TensorKind::kActivation || source == sources.end() ||
        first.tensor(source->second).shape != tensor.shape) {
      continue;
    }
    Pair pair{source->second,
              tensor.id,
              kNoTensor,
              first.placement(source->second).first_use,
              second.placement(tensor.id).first_use,
              {tensor.name, "input", tensor.type}};
    pair.result.is_input = pair.first_node < 0;
    if (pair.result.is_input && !tensor.is_quantized()) continue;
    if (pair.second_node >= 0) {
      const ModelNode node = second.node(pair.second_node);
      if (&node.op() == &ops::kRescale && node.output_count() == 2) pair.range = node.output(1).id;
      if (!pair.result.is_input) {
        pair.result.name = node.name();
        pair.result.op = node.op().name;
      }
    }
    if (pair.range == kNoTensor && HasNominalScale(tensor)) continue;
    if (pair.result.is_input) pair.result.name = source->first;
    if (pair.range == kNoTensor && IsCodeType(tensor.type) && tensor.is_quantized()) {
      const auto real = [&](int32_t code) {
        return DequantizeValue(code, tensor.quantization.scale(), tensor.zero_point());
      };
      pair.result.range = {real(RangeOf(tensor.type).min), real(RangeOf(tensor.type).max)};
      pair.result.histogram.resize(kHistogramBins);
    }
    pair.owner = owners.try_emplace(WithoutStep(source->first), pairs.size()).first->second;
    pair.result.name = std::string(WithoutStep(pair.result.name));
    pairs.push_back(std::move(pair));
    sources.erase(source);  // Later tensors with this source are conversions of the same values.
  }
  return pairs;
}

void Count(Pair& pair, std::span<const float> expected, float step) {
  LayerResult& result = pair.result;
  const float width = result.range.max - result.range.min;
  const float bins_per_unit = kHistogramBins / (1.5F * width);
  int64_t clipped = 0;
  for (const float value : expected) {
    result.seen = Union(result.seen, {value, value});
    if (result.histogram.empty()) continue;
    clipped += value < result.range.min - step || value > result.range.max + step ? 1 : 0;
    const float bin = (value - result.range.min + width / 4) * bins_per_unit;
    ++result.histogram[std::clamp(SaturatingCast<int32_t>(bin), 0, kHistogramBins - 1)];
  }
  result.clipped += static_cast<double>(clipped);
  pair.values += std::ssize(expected);
}

// Runs a model one node at a time, as far as it is asked to.
class Stepper {
 public:
  Stepper(const OwnedModel& model, const RunOptions& options, const Samples& samples,
          const Streaming& streaming, const Model& reader)
      : runner_(model, options), feeder_(runner_, samples, streaming, &reader) {}

  void Start(size_t sample) {
    feeder_.Feed(sample);
    next_ = 0;
  }
  void RunThrough(int node) {
    for (; next_ <= node; ++next_) ThrowIfFailed(runner_.interpreter().RunStep(next_));
  }
  void Finish() { RunThrough(runner_.model().node_count() - 1); }

  // Values are in the source's terms: channel gains are divided out, and multiplied back in.
  Floats Read(TensorId id, TensorId range) {
    Floats values = ToReal(View(id, range), runner_.interpreter().tensor(id));
    const auto gains = runner_.model().source_gains(id);
    for (size_t i = 0; !gains.empty() && i < values.size(); ++i)
      values[i] /= gains[i % gains.size()];
    return values;
  }
  Floats WithGains(TensorId id, Floats values) const {
    const auto gains = runner_.model().source_gains(id);
    for (size_t i = 0; !gains.empty() && i < values.size(); ++i)
      values[i] *= gains[i % gains.size()];
    return values;
  }
  void Write(TensorId id, TensorId range, const Floats& gained) {
    FromReal(View(id, range), gained, runner_.interpreter().mutable_tensor(id));
  }

 private:
  TensorView View(TensorId id, TensorId range) {
    TensorView view = runner_.model().tensor(id);
    if (range == kNoTensor) return view;
    const auto* found =
        reinterpret_cast<const ops::DynamicRange*>(runner_.interpreter().tensor(range).data());
    zero_point_ = found->zero_code();
    view.quantization = {{&found->scale, 1}, {&zero_point_, 1}};
    return view;
  }

  Runner runner_;
  Feeder feeder_;
  int next_ = 0;
  int32_t zero_point_ = 0;
};

}  // namespace

std::vector<LayerResult> CompareLayers(const OwnedModel& first, const OwnedModel& second,
                                       const Samples& samples, const Streaming& streaming,
                                       RunOptions options, const Progress& progress) {
  options.observe = true;
  std::vector<Pair> pairs = FindPairs(*first, *second);
  std::multimap<int, size_t> by_first_node;
  for (size_t i = 0; i < pairs.size(); ++i) by_first_node.emplace(pairs[i].first_node, i);
  Stepper original(first, options, samples, streaming, *first);
  Stepper inheriting(second, options, samples, streaming, *first);
  Stepper isolated(second, options, samples, streaming, *first);
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    for (Stepper* stepper : {&original, &inheriting, &isolated}) stepper->Start(sample);
    std::vector<Floats> expected(pairs.size());
    auto next = by_first_node.begin();
    for (size_t i = 0; i < pairs.size(); ++i) {
      Pair& pair = pairs[i];
      for (; expected[i].empty(); ++next) {
        original.RunThrough(next->first);
        expected[next->second] = original.Read(pairs[next->second].first, kNoTensor);
      }
      inheriting.RunThrough(pair.second_node);
      isolated.RunThrough(pair.second_node);
      Pair& owner = pairs[pair.owner];
      owner.result.total.Add(expected[i], inheriting.Read(pair.second, pair.range));
      owner.result.own.Add(expected[i], isolated.Read(pair.second, pair.range));
      const Floats gained = isolated.WithGains(pair.second, std::move(expected[i]));
      const TensorView tensor = second->tensor(pair.second);
      Count(owner, gained, tensor.is_quantized() ? tensor.quantization.scale() : 0);
      // A view shares its memory with a tensor that has had its turn.
      const bool is_view = pair.second_node >= 0 && IsView(second->node(pair.second_node));
      if (!is_view) isolated.Write(pair.second, pair.range, gained);
    }
    for (Stepper* stepper : {&original, &inheriting, &isolated}) stepper->Finish();
    if (progress) progress("comparing layers", sample + 1, samples.size());
  }
  std::vector<LayerResult> results;
  for (Pair& pair : pairs) {
    if (&pair != &pairs[pair.owner]) continue;
    pair.result.clipped /= static_cast<double>(std::max<int64_t>(pair.values, 1));
    results.push_back(std::move(pair.result));
  }
  return results;
}

}  // namespace octavo
