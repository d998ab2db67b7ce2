#include "formats/batch_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <random>
#include <set>

#include "graph/compile/runner.h"
#include "graph/edit/budget.h"
#include "graph/edit/layer.h"
#include "graph/ir/values.h"
#include "runtime/ops/all.h"
#include "support/error.h"

namespace octavo {
namespace {

using Values = std::vector<Floats>;  // The real values of each input, or of each output.

using Import = std::function<Graph(std::vector<InputShape>)>;

constexpr char kTooLarge[] = "the model is too large to show that it keeps samples apart";

std::string Mixes(const char* kind, const std::string& name) {
  return fmt::format("{} '{}' mixes values along it", kind, name);
}

// Multiply-accumulates, or the taps of a node's windows if those are more. A pool has only taps,
// and a transposed convolution also visits those that lie outside its input.
double WorkOf(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    const GraphNode view(graph, node);
    const ops::Window window = WindowOf(view);
    const double taps = static_cast<double>(window.rows.taps) * window.columns.taps;
    work += std::max(static_cast<double>(Macs(view)), taps * view.output(0).elements());
  }
  return work;
}

// A small file must not cost gigabytes or minutes to open. Each value is held several times, as a
// float. The work that is allowed lets every float weight meet each pixel of a 512 x 512 image.
bool IsTooLargeToRun(const Graph& graph) {
  constexpr double kMacAllowance = 1 << 28;
  constexpr double kMacsPerWeightByte = 1 << 16;
  uint64_t weights = 0;
  uint64_t largest = 0;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.data != nullptr) weights += tensor.data->size();
    largest = std::max<uint64_t>(largest, tensor.shape.elements());
  }
  return largest * sizeof(float) > Budget::kAllowance / 4 + Budget::kPerSourceByte * weights ||
         WorkOf(graph) > kMacAllowance + kMacsPerWeightByte * static_cast<double>(weights);
}

Graph ImportBatch(const Graph& graph, const Import& import, int32_t batch) {
  std::vector<InputShape> shapes;
  for (const TensorId id : graph.inputs) shapes.push_back({graph[id].name, graph[id].shape});
  for (const auto& [input, axis] : graph.batch_axes) shapes[input].shape[axis] = batch;
  std::erase_if(shapes, [](const InputShape& input) { return input.shape.rank() == 0; });
  return import(shapes);
}

// Positive, for roots and logarithms. Plain integers may be indices or masks, so they are 0 or 1.
Floats Seeded(const TensorView& tensor, std::mt19937& random) {
  const bool whole = tensor.type != DataType::kFloat32 && !tensor.is_quantized();
  const float width = tensor.is_quantized() ? 64 * tensor.quantization.scale() : 1;
  Floats values(tensor.elements());
  for (float& value : values) {
    value = whole ? static_cast<float>(random() % 2)
                  : width * static_cast<float>(1 + random() % 1024) / 1024;
  }
  return values;
}

// Takes `run` values of each in turn.
Floats Interleave(const Floats& first, const Floats& second, int64_t run) {
  Floats both;
  for (int64_t at = 0; at < std::ssize(first); at += run) {
    for (const Floats* part : {&first, &second})
      both.insert(both.end(), part->begin() + at, part->begin() + at + run);
  }
  return both;
}

// The outputs of each sample.
std::vector<Values> Run(const OwnedModel& model, const std::vector<Values>& samples) {
  Runner runner(model, RunOptions{.follow_data = false});
  std::vector<Values> results;
  for (const Values& inputs : samples) {
    runner.interpreter().ResetState();
    for (size_t i = 0; i < inputs.size(); ++i)
      FromReal(model->tensor(model->inputs()[i]), inputs[i], runner.input(i));
    runner.Invoke();
    Values& outputs = results.emplace_back();
    for (const TensorId id : model->outputs())
      outputs.push_back(ToReal(model->tensor(id), runner.output(outputs.size())));
  }
  return results;
}

// Of the differences that are finite.
double SquaredDistance(const Floats& a, const Floats& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = double{a[i]} - b[i];
    if (std::isfinite(difference)) sum += difference * difference;
  }
  return sum;
}

// Whether an output for both samples at once is its two separate results, side by side.
bool IsSeparable(const Shape& shape, const Floats& first, const Floats& second,
                 const Floats& both) {
  // Floats round differently in a batch, which may also flip a few labels.
  const double allowed =
      1e-3 * SquaredDistance(first, second) + 1e-10 * SquaredDistance(first, Floats(first.size()));
  if (both.size() == first.size())  // It may depend on neither.
    return SquaredDistance(both, first) <= allowed && SquaredDistance(both, second) <= allowed;
  if (both.size() != 2 * first.size()) return false;
  for (int axis = 0; axis <= shape.rank(); ++axis) {
    const Floats expected = Interleave(first, second, shape.elements(axis, shape.rank()));
    if (SquaredDistance(both, expected) <= allowed) return true;
  }
  return false;
}

// The smallest odd prime that divides the size of none of the graph's tensors.
int32_t UnusedPrime(const Graph& graph) {
  for (int32_t candidate = 3;; candidate += 2) {
    bool unused = std::ranges::none_of(graph.tensors, [&](const Tensor& tensor) {
      return tensor.shape.elements() != 0 && tensor.shape.elements() % candidate == 0;
    });
    for (int32_t factor = 3; factor < candidate; factor += 2) unused &= candidate % factor != 0;
    if (unused) return candidate;
  }
}

// Whether a window has several taps along an axis that holds the samples. Two samples would not
// show that if the taps are far apart.
bool SlidesAlong(const GraphNode& node, int32_t prime) {
  const ops::Window window = WindowOf(node);
  return std::ranges::any_of(std::array{window.rows, window.columns}, [&](const auto& axis) {
    return axis.taps > 1 && axis.input % prime == 0;
  });
}

// With a prime number of samples, every tensor that depends on them has that factor in its size
// exactly once. A reduction or a slice along the axis removes it, and attention squares it.
std::optional<std::string> FindMixedShape(const Graph& graph, const Import& import) {
  const int32_t prime = UnusedPrime(graph);
  const Graph wide = ImportBatch(graph, import, prime);
  std::set<TensorId> batched;
  for (const auto& [input, axis] : graph.batch_axes) batched.insert(wide.inputs[input]);
  for (const Node& node : wide.nodes) {
    if (std::ranges::none_of(node.inputs, [&](TensorId id) { return batched.contains(id); }))
      continue;
    if (SlidesAlong(GraphNode(wide, node), prime)) return Mixes("node", node.name);
    for (const TensorId id : node.outputs) {
      const int64_t size = wide[id].shape.elements();
      if (size % prime != 0 || size / prime % prime == 0) return Mixes("node", node.name);
      batched.insert(id);
    }
  }
  return {};
}

// Finds what keeps its shape, as a softmax or a convolution along the axis does.
std::optional<std::string> FindMixedOutput(const Graph& graph, const Import& import) {
  std::optional<Graph> pair = ImportBatch(graph, import, 2);
  // As a length it gives the right results whether it mixes or not.
  if (IsTooLargeToRun(graph)) return kTooLarge;
  std::mt19937 random;
  std::vector<Values> samples(2);
  for (const TensorId id : graph.inputs) samples[0].push_back(Seeded(graph.View(id), random));
  samples[1] = samples[0];
  Values joined = samples[0];
  for (const auto& [input, axis] : graph.batch_axes) {
    const TensorView tensor = graph.View(graph.inputs[input]);
    samples[1][input] = Seeded(tensor, random);
    joined[input] = Interleave(samples[0][input], samples[1][input],
                               tensor.shape.elements(axis, tensor.shape.rank()));
  }
  std::optional doubled = Compile(*pair);
  pair.reset();  // Each copy of the weights goes in its turn.
  const Values both = Run(*doubled, {joined})[0];
  doubled.reset();
  const std::vector<Values> apart = Run(Compile(graph), samples);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (!IsSeparable(graph[graph.outputs[i]].shape, apart[0][i], apart[1][i], both[i]))
      return Mixes("output", graph[graph.outputs[i]].name);
  }
  return {};
}

// Whether the node treats each index of its first input's first axis alone.
bool KeepsFirstAxis(const GraphNode& node) {
  const Operator& op = node.op();
  const int rank = node.input(0).shape.rank();
  if (op.traits.reduces || &op == &ops::kConcat) {
    const auto axes = node.get(ops::kAxes);
    return node.has(ops::kAxes) ? std::ranges::count(axes, 0) == 0 : node.get(ops::kAxis) != 0;
  }
  if (&op == &ops::kTranspose) return node.get(ops::kPermutation)[0] == 0;
  if (&op == &ops::kPad) return node.get(ops::kAmounts)[0] == 0;
  return op.traits.elementwise || op.traits.converts || &op == &ops::kReshape ||
         op.family == &ops::kWeightedSumFamily || op.family == &ops::kPoolFamily ||
         op.family == &ops::kResizeFamily || (op.traits.normalizes_rows && rank > 1);
}

// Most models show by their structure that they mix nothing, which saves running them: each open
// tensor starts with the batch, and each node keeps that axis.
bool PlainlyKeepsBatch(const Graph& graph) {
  if (graph.axes.size() != 1 || graph.axes[0].kind != AxisKind::kBatch) return false;
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    const auto is_open = [&](TensorId id) { return id != kNoTensor && graph[id].is_open(); };
    const auto starts_with_batch = [&](TensorId id) {
      const Dims dims = id == kNoTensor ? Dims() : graph[id].dims();
      return !dims.is_open() || (dims[0].AsAxis() == 0 && !dims.elements(1, dims.rank()).is_open());
    };
    if (std::ranges::none_of(node.inputs, is_open)) return !node.attributes.is_open();
    return std::ranges::all_of(node.inputs, starts_with_batch) &&
           std::ranges::all_of(node.outputs, starts_with_batch) &&
           std::ranges::all_of(node.outputs, is_open) && KeepsFirstAxis(GraphNode(graph, node)) &&
           (node.op->family->macs == nullptr || !is_open(node.inputs[ops::kFilter]));
  });
}

}  // namespace

std::optional<std::string> FindMixing(const Graph& graph, const Import& import) {
  if (graph.batch_axes.empty() || PlainlyKeepsBatch(graph)) return {};
  std::set<size_t> inputs;
  for (const auto& [input, axis] : graph.batch_axes) {
    if (!inputs.insert(input).second) return "an input has it twice";
  }
  try {
    if (std::optional<std::string> node = FindMixedShape(graph, import)) return node;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kSystem) throw;  // Otherwise it may still take two samples.
  }
  try {
    return FindMixedOutput(graph, import);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kSystem) throw;
    if (error.kind() == ErrorKind::kLimit || error.kind() == ErrorKind::kTensorLimit)
      return kTooLarge;
    // It takes no batch of 2, or seeded inputs do not suit it: an index may be out of range.
    return {};
  }
}

void ThrowNotABatch(const Graph& graph, const std::string& mixer) {
  std::map<size_t, Shape> open;
  for (const auto& [input, axis] : graph.batch_axes)
    open.try_emplace(input, graph[graph.inputs[input]].shape).first->second[axis] = 0;
  std::string flags;
  for (const auto& [input, shape] : open) {
    flags += fmt::format(" --input-shape {}=", graph[graph.inputs[input]].name);
    for (const int32_t extent : shape)
      flags += (extent == 0 ? "<size>" : std::to_string(extent)) + "x";
    flags.pop_back();
  }
  throw Error(
      "the open axis of input '{}' cannot be taken for a batch, since {}; pass{}, with "
      "the length of one sample for <size>, or 1 if it is a batch",
      graph[graph.inputs[open.begin()->first]].name, mixer, flags);
}

}  // namespace octavo
