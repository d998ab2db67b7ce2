#include "quantizer/model/batch_check.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "quantizer/error.h"
#include "quantizer/model/runner.h"
#include "quantizer/model/values.h"

namespace octavo {
namespace {

using Values = std::vector<Floats>;  // The real values of each input, or of each output.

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
  Runner runner(model);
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

std::optional<TensorId> FindMixedOutput(
    const Graph& graph, const std::function<Graph(std::vector<InputShape>)>& import) {
  std::mt19937 random;
  std::vector<Values> samples(2);
  for (const TensorId id : graph.inputs) samples[0].push_back(Seeded(graph.View(id), random));
  samples[1] = samples[0];
  Values joined = samples[0];
  std::vector<InputShape> shapes;
  for (const TensorId id : graph.inputs) shapes.push_back({graph[id].name, graph[id].shape});
  for (const auto& [input, axis] : graph.batch_axes) {
    const TensorView tensor = graph.View(graph.inputs[input]);
    // An input with two such axes, as a matrix over pairs of steps, relates them all.
    if (shapes[input].shape != tensor.shape) return graph.outputs[0];
    shapes[input].shape[axis] = 2;
    samples[1][input] = Seeded(tensor, random);
    joined[input] = Interleave(samples[0][input], samples[1][input],
                               tensor.shape.elements(axis, tensor.shape.rank()));
  }
  std::erase_if(shapes, [](const InputShape& input) { return input.shape.rank() == 0; });
  Values both;
  std::vector<Values> apart;
  try {
    std::optional doubled = Compile(import(shapes));  // Each copy of the weights goes in its turn.
    both = Run(*doubled, {joined})[0];
    doubled.reset();
    apart = Run(Compile(graph), samples);
  } catch (const Error&) {
    return {};
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (!IsSeparable(graph[graph.outputs[i]].shape, apart[0][i], apart[1][i], both[i]))
      return graph.outputs[i];
  }
  return {};
}

}  // namespace

void CheckBatchAxes(const Graph& graph,
                    const std::function<Graph(std::vector<InputShape>)>& import) {
  if (graph.batch_axes.empty()) return;
  const std::optional<TensorId> mixed = FindMixedOutput(graph, import);
  if (!mixed) return;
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
      "the open axis of input '{}' is not a batch, since output '{}' mixes values along it; "
      "pass{}, "
      "with the length of one sample for <size>",
      graph[graph.inputs[open.begin()->first]].name, graph[*mixed].name, flags);
}

}  // namespace octavo
