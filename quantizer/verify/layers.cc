#include "quantizer/verify/layers.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/ir/values.h"
#include "graph/passes/passes.h"
#include "graph/recurrent/expand.h"
#include "quantizer/plan/ranges.h"
#include "quantizer/verify/gates.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/dynamic.h"
#include "support/error.h"

namespace octavo {
namespace {

constexpr int kHistogramBins = 48;

// The columns of a joined layer's result that one of the source's layers gives.
struct Columns {
  int32_t first;
  int32_t count;
  int32_t stride;

  size_t Place(size_t index) const { return index / count * stride + first + index % count; }
};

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
  bool listed = true;
  std::optional<Columns> columns = {};  // If the counterpart is only part of `second`.
};

bool IsRecurrentNode(const Model& model, int node) {
  return node >= 0 && model.node(node).op().family == &ops::kRecurrentFamily;
}

bool HasNominalScale(const TensorView& tensor) {
  return tensor.type == DataType::kInt8 && tensor.is_quantized() &&
         tensor.quantization.scale() == 1 && tensor.zero_point() == 0;
}

// Where one layer gives the second model's attention its queries, keys and values, pairs its
// columns with the results of the first model's three. Their error would else count as attention's.
void AddProjections(const Model& first, const Model& second, const Pair& attention,
                    std::vector<Pair>& pairs) {
  if (attention.first_node < 0 || attention.second_node < 0) return;
  const ModelNode apart = first.node(attention.first_node);
  const ModelNode together = second.node(attention.second_node);
  const auto roles = passes::ProjectionInputs(together.op());
  if (!roles || &apart.op() != &together.op()) return;
  const auto [queries, keys, values] = *roles;
  if (together.input(keys).present() || !apart.input(keys).present()) return;
  const TensorView joined = together.input(queries);
  const int layer = second.placement(joined.id).first_use;
  int64_t elements = 0;
  for (const int role : *roles) elements += apart.input(role).elements();
  if (layer < 0 || joined.type != DataType::kFloat32 || elements != joined.elements()) return;
  const int32_t rows = joined.elements() / joined.shape.last();
  Columns columns{0, 0, joined.shape.last()};
  for (const int role : *roles) {
    const TensorView part = apart.input(role);
    columns = {columns.first + columns.count, part.elements() / rows, columns.stride};
    if (part.kind != TensorKind::kActivation || part.elements() != rows * columns.count ||
        std::string_view(part.name).ends_with(passes::kUnbiasedSuffix))
      continue;
    const int source = first.placement(part.id).first_use;
    if (source < 0) continue;
    const LayerResult result{first.node(source).name(), second.node(layer).op().name, joined.type};
    pairs.push_back({part.id, joined.id, kNoTensor, source, layer, result, pairs.size()});
    pairs.back().columns = columns;
  }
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
    if (pair.result.is_input && !tensor.is_quantized() && !tensor.quantization.per_row()) continue;
    if (pair.second_node >= 0) {
      const ModelNode node = second.node(pair.second_node);
      if (&node.op() == &ops::kRescale && node.output_count() == 2)
        pair.range = node.output(ops::kResultRange).id;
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
    if (pairs.empty() || pairs.back().second_node != pair.second_node)
      AddProjections(first, second, pair, pairs);
    pair.owner = owners.try_emplace(WithoutStep(source->first), pairs.size()).first->second;
    pair.result.name = std::string(WithoutStep(pair.result.name));
    if (!pair.result.is_input && !pairs.empty() && pairs.back().second_node == pair.second_node) {
      // A recurrent node's further outputs only repeat its last step.
      pair.listed = !IsRecurrentNode(second, pair.second_node);
      pair.result.name = tensor.name;
    }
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
    const bool outside = value < result.range.min - step || value > result.range.max + step;
    clipped += outside ? 1 : 0;
    // The range's own ends belong in its bins.
    const int32_t margin = outside ? 0 : kHistogramBins / 6;
    const float bin = (value - result.range.min + width / 4) * bins_per_unit;
    ++result
          .histogram[std::clamp(SaturatingCast<int32_t>(bin), margin, kHistogramBins - 1 - margin)];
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

  void Start(size_t sample, bool traces) {
    feeder_.Feed(sample);
    next_ = 0;
    traces_ = traces;
    gates_.clear();
  }
  void RunThrough(int node) {
    for (; next_ <= node; ++next_) {
      if (traces_ && IsRecurrentNode(runner_.model(), next_))
        gates_[next_] = TraceGates(runner_, next_);
      ThrowIfFailed(runner_.interpreter().RunStep(next_));
    }
  }
  const std::vector<InnerValues>& gates(int node) const { return gates_.at(node); }
  void Finish() { RunThrough(runner_.model().node_count() - 1); }

  // Values are in the source's terms: channel gains are divided out, and multiplied back in.
  Floats Read(TensorId id, TensorId range) {
    Floats values = ToReal(View(id, range), runner_.interpreter().tensor(id));
    const auto gains = runner_.model().source_gains(id);
    for (size_t i = 0; !gains.empty() && i < values.size(); ++i)
      values[i] /= gains[i % gains.size()];
    return values;
  }
  Floats Read(const Pair& pair) {
    Floats whole = Read(pair.second, pair.range);
    if (!pair.columns) return whole;
    Floats part(whole.size() / pair.columns->stride * pair.columns->count);
    for (size_t i = 0; i < part.size(); ++i) part[i] = whole[pair.columns->Place(i)];
    return part;
  }
  Floats WithGains(TensorId id, Floats values) const {
    const auto gains = runner_.model().source_gains(id);
    for (size_t i = 0; !gains.empty() && i < values.size(); ++i)
      values[i] *= gains[i % gains.size()];
    return values;
  }
  void Write(const Pair& pair, const Floats& gained) {
    const auto stored = runner_.interpreter().mutable_tensor(pair.second);
    if (!pair.columns) return FromReal(View(pair.second, pair.range), gained, stored);
    auto* whole = reinterpret_cast<float*>(stored.data());
    for (size_t i = 0; i < gained.size(); ++i) whole[pair.columns->Place(i)] = gained[i];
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
  bool traces_ = false;
  std::map<int, std::vector<InnerValues>> gates_;
};

// Tracing takes the plain reference kernel, so large nodes get fewer samples.
size_t SamplesToTrace(const Model& model) {
  constexpr int64_t kBudget = 200'000'000;
  int64_t macs = 1;
  for (int i = 0; i < model.node_count(); ++i)
    macs += IsRecurrentNode(model, i) ? Macs(model.node(i)) : 0;
  return std::max<int64_t>(kBudget / macs, 1);
}

// Adds one sample to the rows for the inside of the node that `pair` is the output of.
void CompareGates(const Pair& pair, const Stepper& original, const Stepper& inheriting,
                  const Stepper& isolated, std::vector<Pair>& rows) {
  const std::vector<InnerValues>& expected = original.gates(pair.first_node);
  for (size_t i = 0; i < expected.size(); ++i) {
    const InnerValues& found = inheriting.gates(pair.second_node)[i];
    if (found.role != expected[i].role || found.values.size() != expected[i].values.size()) return;
    if (i == rows.size()) {
      LayerResult& result = rows.emplace_back().result;
      result = {pair.result.name + "/" + found.role, pair.result.op, found.type};
      result.range = found.range;
      if (found.range != Range()) result.histogram.resize(kHistogramBins);
    }
    rows[i].result.total.Add(expected[i].values, found.values);
    rows[i].result.own.Add(expected[i].values, isolated.gates(pair.second_node)[i].values);
    Count(rows[i], expected[i].values, found.range.max * 0x1p-15F);
  }
}

Floats Clamped(Floats values, const Range& range) {
  for (float& value : values) value = std::clamp(value, range.min, range.max);
  return values;
}

}  // namespace

std::vector<LayerResult> CompareLayers(const OwnedModel& first, const OwnedModel& second,
                                       const Samples& samples, const Streaming& streaming,
                                       RunOptions options, const Progress& progress) {
  options.observe = true;
  options.follow_data = false;
  std::vector<Pair> pairs = FindPairs(*first, *second);
  std::multimap<int, size_t> by_first_node;
  for (size_t i = 0; i < pairs.size(); ++i) by_first_node.emplace(pairs[i].first_node, i);
  std::vector<Range> relevant[2];  // At 8 bits, and at 16.
  for (const Graph graph = ToGraph(*first); const bool wide : {false, true}) {
    relevant[wide ? 1 : 0] = FindRelevantRanges(
        graph, [&](const Node&) { return wide ? Precision::kInt16 : Precision::kInt8; });
  }
  Stepper original(first, options, samples, streaming, *first);
  Stepper inheriting(second, options, samples, streaming, *first);
  Stepper isolated(second, options, samples, streaming, *first);
  const size_t traced = SamplesToTrace(*second);
  std::vector<std::vector<Pair>> gates(pairs.size());
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    for (Stepper* stepper : {&original, &inheriting, &isolated})
      stepper->Start(sample, sample < traced);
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
      const TensorView tensor = second->tensor(pair.second);
      Range matters = relevant[ElementBits(tensor.type) > 8 ? 1 : 0][Index(pair.first)];
      // A mask that the range has clamped is still a mask.
      constexpr float kMask = -9000;
      if (pair.result.range.min < 0 && pair.result.range.min > kMask / 8 &&
          std::ranges::min(expected[i]) < kMask)
        matters.min = std::max(matters.min, pair.result.range.min);
      Floats wanted = Clamped(std::move(expected[i]), matters);
      owner.result.total.Add(wanted, Clamped(inheriting.Read(pair), matters));
      owner.result.own.Add(wanted, Clamped(isolated.Read(pair), matters));
      if (sample < traced && pair.listed && IsRecurrentNode(*first, pair.first_node) &&
          IsRecurrentNode(*second, pair.second_node)) {
        CompareGates(pair, original, inheriting, isolated, gates[i]);
      }
      const Floats gained = isolated.WithGains(pair.second, std::move(wanted));
      Count(owner, gained, tensor.is_quantized() ? tensor.quantization.scale() : 0);
      // A view shares its memory with a tensor that has had its turn.
      const bool is_view = pair.second_node >= 0 && IsView(second->node(pair.second_node));
      if (!is_view) isolated.Write(pair, gained);
    }
    for (Stepper* stepper : {&original, &inheriting, &isolated}) stepper->Finish();
    if (progress) progress("comparing layers", sample + 1, samples.size());
  }
  std::vector<LayerResult> results;
  const auto list = [&](Pair& pair) {
    pair.result.clipped /= static_cast<double>(std::max<int64_t>(pair.values, 1));
    results.push_back(std::move(pair.result));
  };
  for (size_t i = 0; i < pairs.size(); ++i) {
    std::ranges::for_each(gates[i], list);
    if (pairs[i].owner == i && pairs[i].listed) list(pairs[i]);
  }
  return results;
}

}  // namespace octavo
