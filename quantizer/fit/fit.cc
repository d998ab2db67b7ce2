#include "quantizer/fit/fit.h"

#include <algorithm>
#include <random>
#include <set>

#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "quantizer/fit/least_squares.h"
#include "quantizer/fit/sweep.h"
#include "quantizer/rewrite/weights.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/row_scales.h"
#include "runtime/ops/weighted_sum.h"

namespace octavo {
namespace {

constexpr size_t kMemoryBudget = 96 << 20;  // For the float model's activations.

// Writes the real values of one output pixel's window, as a column of each group's matrix.
void ReadWindow(const ops::Convolution& shape, const TensorView& tensor, const Bytes& image,
                int32_t pixel, int64_t column, std::vector<Matrix>& groups) {
  const auto& [rows, columns] = shape.window;
  const int32_t line = pixel / columns.output;
  const int32_t depth = shape.group_inputs();
  const auto read = [&]<typename T>(T, float scale, int32_t zero_point) {
    const auto zero = static_cast<float>(zero_point);
    for (int32_t tap = 0; tap < shape.taps(); ++tap) {
      const int32_t y = rows.Position(line % rows.output, tap / columns.taps);
      const int32_t x = columns.Position(pixel % columns.output, tap % columns.taps);
      const bool inside = rows.Inside(y) && columns.Inside(x);
      const T* from = reinterpret_cast<const T*>(image.data()) +
                      (inside ? ((line / rows.output * rows.input + y) * columns.input + x) *
                                    shape.input_channels
                              : 0);
      for (Matrix& group : groups) {
        auto to = group.col(column).segment(int64_t{tap} * depth, depth).array();
        to = (Eigen::Array<T, Eigen::Dynamic, 1>::Map(from, depth).template cast<float>() - zero) *
             scale;
        if (!inside) to = 0;
        from += depth;
      }
    }
    return true;
  };
  if (tensor.quantization.per_row()) {
    const bool is_dense = tensor.quantization.axis == tensor.shape.rank() - 1;
    // The sample's own shape is not the tensor's, but its scales are its last bytes.
    const int32_t count = is_dense ? rows.output : shape.batch;
    const ops::RowScale own = (reinterpret_cast<const ops::RowScale*>(image.data() + image.size()) -
                               count)[is_dense ? pixel : line / rows.output];
    read(int8_t{}, own.scale, own.zero_code());
  } else if (!tensor.is_quantized()) {
    read(float{}, 1, 0);
  } else {
    VisitCodeType(tensor.type, [&](auto code) {
      return read(code, tensor.quantization.scale(), tensor.zero_point());
    });
  }
}

// The geometry of a layer at other extents of the open axes.
ops::Convolution ConvolutionAt(const Graph& graph, const Node& node, const Ints& extents) {
  if (!graph[node.inputs[0]].is_open()) return ops::ReadConvolution(GraphNode(graph, node));
  Substitution substitute(extents);
  Graph alone = IsolateNode(graph, node);
  Dims input = graph[node.inputs[0]].dims();
  substitute(input);
  alone[alone.nodes[0].inputs[0]].SetDims(input);
  alone.nodes[0].attributes = node.attributes;
  alone.nodes[0].attributes.Substitute(substitute);
  return ops::ReadConvolution(GraphNode(alone, alone.nodes[0]));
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

// The inputs of a layer in each sample.
struct LayerInputs {
  const Sweep& sweep;
  TensorView tensor;
};

class LayerFitter {
 public:
  LayerFitter(const ops::Convolution& shape, LayerWeights weights, const NodeSettings& settings,
              int threads)
      : settings_(settings), shape_(shape), weights_(std::move(weights)), products_(threads) {}

  // `shapes` has the geometry in each sample. The first half of the windows come from even samples.
  void Observe(std::span<const ops::Convolution> shapes, const LayerInputs& found,
               const LayerInputs& exact) {
    constexpr int64_t kWindowsAtOnce = 512;
    constexpr int64_t kMostValues = 6 << 20;
    const int64_t depth = shape_.depth();
    const int64_t wanted = std::min(
        std::clamp<int64_t>(48 * depth, 8192, 32768),
        std::max<int64_t>(kMostValues / shape_.groups / (depth + 3 * shape_.group_outputs()), 256));
    std::vector<std::pair<size_t, int32_t>> windows;  // Each is a sample and a pixel.
    std::array<int64_t, 2> halves = {};
    std::mt19937 random(shapes.size());
    for (const size_t half : {0, 1}) {
      for (size_t sample = half; sample < shapes.size(); sample += 2) {
        const auto& [rows, columns] = shapes[sample].window;
        const int64_t pixels = int64_t{shapes[sample].batch} * rows.output * columns.output;
        const int64_t each = std::min(pixels, wanted / std::ssize(shapes) + 1);
        // One pixel from each of equal stretches.
        for (int64_t i = 0; i < each; ++i)
          windows.emplace_back(sample,
                               each == pixels ? i : (i * pixels + random() % pixels) / each);
        halves[half] += each;
      }
    }
    for (int32_t g = 0; g < shape_.groups; ++g) fits_.emplace_back(Group(g), halves, products_);

    const int64_t count = std::ssize(windows);
    std::vector found_windows(fits_.size(), Matrix(depth, std::min(kWindowsAtOnce, count)));
    std::vector exact_windows = found_windows;
    for (int64_t i = 0; i < count; ++i) {
      const auto [sample, pixel] = windows[i];
      const int64_t column = i % kWindowsAtOnce;
      ReadWindow(shapes[sample], found.tensor, found.sweep.Value(sample, found.tensor.id), pixel,
                 column, found_windows);
      ReadWindow(shapes[sample], exact.tensor, exact.sweep.Value(sample, exact.tensor.id), pixel,
                 column, exact_windows);
      if (column + 1 < kWindowsAtOnce && i + 1 < count) continue;
      for (size_t g = 0; g < fits_.size(); ++g)
        fits_[g].Add(found_windows[g].leftCols(column + 1), exact_windows[g].leftCols(column + 1));
    }
  }

  void EvenOutWindows() { std::ranges::for_each(fits_, &LinearFit::EvenOutWindows); }

  void Apply(Graph& graph, Node& node) {
    Tensor& filter = graph[node.inputs[ops::kFilter]];
    Floats scales = filter.quantization.scales;
    const int32_t outputs = shape_.group_outputs();
    if (!settings_.compensated_rounding)
      ToReal(graph.View(node.inputs[ops::kFilter]), *filter.data, weights_.filter);
    for (int32_t g = 0; g < shape_.groups; ++g) {
      if (settings_.compensated_rounding) {
        const bool own = scales.size() > 1;
        Eigen::ArrayXf group_scales = Eigen::ArrayXf::Constant(outputs, scales[0]);
        if (own) group_scales = Eigen::ArrayXf::Map(&scales[g * outputs], outputs);
        Group(g) = fits_[g].RoundWithCompensation(group_scales, own, WeightCodes(settings_));
        if (own) Eigen::ArrayXf::Map(&scales[g * outputs], outputs) = group_scales;
      }
      // Compensation leaves the mean to the bias, so it needs the correction too.
      Eigen::VectorXf::Map(&weights_.bias[g * outputs], outputs) +=
          fits_[g].BiasShifts(Group(g)).cast<float>();
    }
    filter = QuantizeFilter(filter, *node.op, weights_.filter, scales, settings_);
    Lower(graph, node);

    const TensorView bias = graph.View(InputOf(node, ops::kBias));
    if (bias.present() && !bias.is_constant()) return;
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
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

  Eigen::Map<Matrix, 0, Strides> Group(int32_t group) {
    return {&weights_(group * shape_.group_outputs(), 0), shape_.depth(), shape_.group_outputs(),
            Strides(static_cast<int64_t>(weights_.IndexOf(1, 0)),
                    static_cast<int64_t>(weights_.IndexOf(0, 1)))};
  }

  const NodeSettings& settings_;
  ops::Convolution shape_;
  LayerWeights weights_;
  Products products_;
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
    if (own.settings.bias_correction || own.settings.compensated_rounding)
      layers.emplace_back(origin->second, i);
  }
  if (layers.empty()) return graph;

  // Small models can afford more samples, and their layers get few windows from each.
  const size_t limit =
      std::min({SamplesWithin(source, 3e10, 192), SamplesWithin(source, 2e11, 48), size_t{2048}});
  const bool has_attention = std::ranges::count(source.nodes, &ops::kAttention, &Node::op) > 0;
  const SampleInputs inputs(source, calibration, limit);
  Sweep exact(source, inputs, calibration.threads);
  Sweep found(graph, inputs, calibration.threads);
  const std::vector<size_t> samples = exact.SamplesThatFit(kMemoryBudget);
  for (size_t done = 0; done < layers.size(); ++done) {
    const auto [source_index, index] = layers[done];
    const Node& original = source.nodes[source_index];
    Node& node = graph.nodes[index];
    // Fitting would bring in negative weights.
    if (LayerWeights weights(source, original); !weights.KeepsSign()) {
      exact.RunUpTo(source_index, samples[source_index]);
      found.RunUpTo(index, samples[source_index]);
      LayerFitter fitter(ops::ReadConvolution(GraphNode(source, original)), std::move(weights),
                         plan.nodes[source_index].settings, calibration.threads);
      std::map<Ints, ops::Convolution> known;
      std::vector<ops::Convolution> shapes;
      for (size_t i = 0; i < samples[source_index]; ++i) {
        const auto [entry, added] = known.try_emplace(inputs.Extents(i));
        if (added) entry->second = ConvolutionAt(source, original, entry->first);
        shapes.push_back(entry->second);
      }
      fitter.Observe(shapes, {found, graph.View(node.inputs[0])},
                     {exact, source.View(original.inputs[0])});
      if (has_attention && node.op == &ops::kFullyConnected) fitter.EvenOutWindows();
      fitter.Apply(graph, node);
    }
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
