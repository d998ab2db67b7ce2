#include "quantizer/fit/fit.h"

#include <algorithm>
#include <random>
#include <set>

#include "graph/ir/values.h"
#include "quantizer/fit/least_squares.h"
#include "quantizer/fit/sweep.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

constexpr size_t kMaxSamples = 192;
constexpr size_t kMemoryBudget = size_t{1} << 30;  // For the float model's activations.
constexpr int32_t kMaxCorrelatedDepth = 8192;      // Each of its matrices takes 256 MB.
constexpr double kMacsPerLayer = 4e9;

// The float model's inputs for a spread of samples. In a stream they hold the state of their time.
std::vector<Sweep::Values> RecordInputs(const Graph& graph, const Calibration& calibration) {
  Runner runner(Compile(graph), RunOptions{.threads = calibration.threads});
  const size_t limit = std::clamp<size_t>(
      kMemoryBudget / std::max<size_t>(runner.model().arena_bytes(), 1), 1, kMaxSamples);
  Feeder feeder(runner, *calibration.samples, calibration.streaming);
  std::vector<Sweep::Values> inputs(graph.inputs.size());
  size_t next = 0;
  for (const size_t sample : SpreadIndices(calibration.samples->size(), limit)) {
    for (; calibration.streaming.enabled && next < sample; ++next) {
      feeder.Feed(next);
      runner.Invoke();
    }
    feeder.Feed(sample);
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i].push_back(AsBytes<std::byte>(runner.input(i)));
    if (calibration.streaming.enabled) runner.Invoke();
    next = sample + 1;
  }
  return inputs;
}

// Appends to each group's rows the window of one output pixel.
void AppendWindow(const ops::Convolution& shape, const Floats& image, int32_t pixel,
                  std::vector<Floats>& groups) {
  const auto& [rows, columns] = shape.window;
  const int32_t line = pixel / columns.output;
  const int32_t depth = shape.group_inputs();
  for (int32_t tap = 0; tap < shape.taps(); ++tap) {
    const int32_t y = rows.Position(line % rows.output, tap / columns.taps);
    const int32_t x = columns.Position(pixel % columns.output, tap % columns.taps);
    const bool inside = rows.Inside(y) && columns.Inside(x);
    const float* values = inside
                              ? &image[((line / rows.output * rows.input + y) * columns.input + x) *
                                       shape.input_channels]
                              : nullptr;
    for (size_t g = 0; g < groups.size(); ++g) {
      for (int32_t i = 0; i < depth; ++i) groups[g].push_back(inside ? values[g * depth + i] : 0);
    }
  }
}

// Whether any node reads state that is not fresh, which running one node at a time cannot show.
bool StateFeedsBack(const Graph& graph, bool stream) {
  std::set<TensorId> written;
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs, [&](TensorId id) { return written.contains(id); }))
      return true;
    if (node.op->family->writes_state) written.insert(node.inputs[0]);
  }
  return stream && !written.empty();
}

class LayerFitter {
 public:
  LayerFitter(const Graph& source, const Node& original, const NodeSettings& settings)
      : settings_(settings),
        shape_(ops::ReadConvolution(GraphNode(source, original))),
        weights_(source, original),
        compensates_(settings.compensated_rounding && shape_.depth() <= kMaxCorrelatedDepth) {
    for (int32_t g = 0; g < shape_.groups; ++g)
      fits_.emplace_back(Group(weights_, g), shape_.group_outputs(), compensates_);
  }

  // Takes in the even samples, or the odd ones.
  void Observe(size_t half, const TensorView& input, const Sweep::Values& found,
               const TensorView& float_input, const Sweep::Values& exact) {
    const int32_t pixels = shape_.batch * shape_.window.rows.output * shape_.window.columns.output;
    const double depth = shape_.depth();
    const double cost = shape_.groups * depth * (depth / 2 + 2 * shape_.group_outputs() + 64);
    const double wanted = std::clamp(kMacsPerLayer / cost, 4096.0, 65536.0);
    const auto per_sample = static_cast<int32_t>(
        std::min<double>(pixels, wanted / static_cast<double>(found.size()) + 1));
    std::mt19937 random(half);
    std::vector<Floats> found_rows(fits_.size());
    std::vector<Floats> exact_rows(fits_.size());
    for (size_t sample = half; sample < found.size(); sample += 2) {
      const Floats found_image = ToReal(input, found[sample]);
      const Floats exact_image = ToReal(float_input, exact[sample]);
      for (int64_t i = 0; i < per_sample; ++i) {  // One pixel from each of equal stretches.
        const auto pixel = static_cast<int32_t>((i * pixels + random() % pixels) / per_sample);
        AppendWindow(shape_, found_image, per_sample == pixels ? static_cast<int32_t>(i) : pixel,
                     found_rows);
        AppendWindow(shape_, exact_image, per_sample == pixels ? static_cast<int32_t>(i) : pixel,
                     exact_rows);
      }
      if (found_rows[0].size() < size_t{256} * shape_.depth() && sample + 2 < found.size())
        continue;
      for (size_t g = 0; g < fits_.size(); ++g) {
        fits_[g].Add(half, found_rows[g], exact_rows[g]);
        found_rows[g].clear();
        exact_rows[g].clear();
      }
    }
  }

  void Apply(Graph& graph, Node& node) {
    Tensor& filter = graph[node.inputs[ops::kFilter]];
    const Floats scales = filter.quantization.scales;
    const int32_t outputs = shape_.group_outputs();
    for (int32_t g = 0; compensates_ && g < shape_.groups; ++g) {
      Floats own_scales;
      for (int32_t c = 0; c < outputs; ++c)
        own_scales.push_back(scales[(g * outputs + c) % scales.size()]);
      const Floats rounded = fits_[g].RoundWithCompensation(own_scales, WeightCodes(settings_));
      for (int32_t i = 0; i < std::ssize(rounded); ++i)
        weights_(g * outputs + i / shape_.depth(), i % shape_.depth()) = rounded[i];
    }
    filter = QuantizeFilter(filter, *node.op, weights_.filter, scales, settings_);
    ToReal(graph.View(node.inputs[ops::kFilter]), *filter.data, weights_.filter);
    const TensorView bias = graph.View(InputOf(node, ops::kBias));
    // Compensation leaves the mean to the bias, so it needs the correction.
    if ((!settings_.bias_correction && !compensates_) || (bias.present() && !bias.is_constant()))
      return;
    for (int32_t g = 0; g < shape_.groups; ++g) {
      const Floats shifts = fits_[g].BiasShifts(Group(weights_, g));
      for (int32_t c = 0; c < outputs; ++c) weights_.bias[g * outputs + c] += shifts[c];
    }
    const std::string name = node.name + "/bias";
    const Quantization& input = graph[node.inputs[0]].quantization;
    Tensor corrected = input.empty()
                           ? Tensor{name, DataType::kFloat32,    {weights_.outputs()},
                                    {},   TensorKind::kConstant, MakeData(weights_.bias)}
                           : QuantizeBias(name, weights_.bias, scales, input.scales[0], bias.type);
    node.inputs.resize(3);
    node.inputs[ops::kBias] = graph.AddTensor(std::move(corrected));
  }

 private:
  Floats Group(const LayerWeights& weights, int32_t group) const {
    Floats values;
    for (int32_t c = group * shape_.group_outputs(); c < (group + 1) * shape_.group_outputs();
         ++c) {
      for (int32_t k = 0; k < weights.depth(); ++k) values.push_back(weights(c, k));
    }
    return values;
  }

  const NodeSettings& settings_;
  ops::Convolution shape_;
  LayerWeights weights_;
  bool compensates_;
  std::vector<LinearFit> fits_;
};

Graph Fit(const Graph& source, const Plan& plan, const Calibration& calibration,
          const Rewritten& rewritten) {
  Graph graph = rewritten.graph;
  if (StateFeedsBack(source, calibration.streaming.enabled)) return graph;
  // Layers that share a filter would each want their own, and it names only the first of them.
  std::map<TensorId, int> reads;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) ++reads[id];
  }
  std::vector<std::pair<size_t, size_t>> layers;  // Their indices in the two graphs.
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto origin = rewritten.layers.find(InputOf(node, ops::kFilter));
    if (origin == rewritten.layers.end() || node.op->family != &ops::kWeightedSumFamily ||
        graph[node.inputs[0]].kind != TensorKind::kActivation || reads[origin->first] > 1 ||
        source[source.nodes[origin->second].inputs[0]].kind != TensorKind::kActivation)
      continue;
    const NodePlan& own = plan.nodes[origin->second];
    if (!own.dynamic() && (own.settings.bias_correction || own.settings.compensated_rounding))
      layers.emplace_back(origin->second, i);
  }
  if (layers.empty()) return graph;

  std::vector<Sweep::Values> inputs = RecordInputs(source, calibration);
  std::vector<Sweep::Values> converted(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView input = graph.View(graph.inputs[i]);
    for (const Bytes& stored : inputs[i])
      Convert(source.View(source.inputs[i]), stored, input,
              converted[i].emplace_back(input.bytes()));
  }
  Sweep exact(source, std::move(inputs), calibration.threads);
  Sweep found(graph, std::move(converted), calibration.threads);
  for (size_t done = 0; done < layers.size(); ++done) {
    const auto [source_index, index] = layers[done];
    const Node& original = source.nodes[source_index];
    Node& node = graph.nodes[index];
    exact.RunUpTo(source_index);
    found.RunUpTo(index);
    LayerFitter fitter(source, original, plan.nodes[source_index].settings);
    for (size_t half = 0; half < 2; ++half) {
      fitter.Observe(half, graph.View(node.inputs[0]), found[node.inputs[0]],
                     source.View(original.inputs[0]), exact[original.inputs[0]]);
    }
    fitter.Apply(graph, node);
    if (calibration.progress) calibration.progress("fitting layers", done + 1, layers.size());
  }
  return graph;
}

}  // namespace

Graph FitLayers(const Calibrated& calibrated, const Plan& plan, const Rewritten& rewritten,
                const PassObserver& observer) {
  if (calibrated.calibration.samples == nullptr) return rewritten.graph;
  Graph graph = Fit(calibrated.graph, plan, calibrated.calibration, rewritten);
  if (observer) observer("fit layers", graph);
  return graph;
}

}  // namespace octavo
