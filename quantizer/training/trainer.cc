#include "quantizer/training/trainer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <numbers>
#include <random>

#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "quantizer/training/checkpoint.h"
#include "quantizer/training/objective.h"
#include "quantizer/training/parameters.h"
#include "runtime/ops/common.h"
#include "support/error.h"
#include "support/hash.h"

namespace octavo::training {
namespace {

constexpr size_t kBatchSize = 16;
// A batch is cut into so many parts, whose gradients add up in order whichever thread took each.
constexpr size_t kParts = 8;
// Of the samples set aside, which are run after every epoch.
constexpr size_t kMaxHeldOut = 512;

// A sample, shifted and with a share of another blended in. The float model says what each should
// give, so a few hundred samples go much further.
struct Draw {
  size_t sample;
  size_t other = 0;
  float share = 0;
  uint32_t shifts = 0;  // A seed, or 0 to leave it in place.
};

// Only the generator's raw output is the same in every standard library.
std::vector<Draw> DrawEpoch(std::vector<size_t> samples, unsigned seed, int epoch, bool varies) {
  std::seed_seq sequence{seed, static_cast<unsigned>(epoch)};
  std::mt19937 random(sequence);
  for (size_t i = samples.size(); i > 1; --i) std::swap(samples[i - 1], samples[random() % i]);
  std::vector<Draw> draws;
  for (const size_t sample : samples) {
    const size_t other = samples[random() % samples.size()];
    const float uniform = static_cast<float>(random() % 1024) / 1024;
    const auto shifts = static_cast<uint32_t>(random());
    draws.push_back(varies ? Draw{sample, other, std::max(uniform - 0.5F, 0.0F), shifts}
                           : Draw{sample});
  }
  return draws;
}

void Blend(std::span<float> values, std::span<const float> others, float share) {
  for (size_t i = 0; i < values.size(); ++i) values[i] += share * (others[i] - values[i]);
}

// Moves an image or spectrogram by up to an eighth along each of its long axes, repeating its
// edge.
void Shift(std::span<float> values, const Shape& shape, uint32_t seed) {
  constexpr int32_t kLong = 16;
  std::minstd_rand random(seed);
  for (int axis = 1; shape.rank() > 2 && axis < shape.rank(); ++axis) {
    const ops::AxisSplit split(shape, axis);
    if (split.extent < kLong) continue;
    const int32_t reach = split.extent / 8;
    const int32_t distance = static_cast<int32_t>(random() % (2 * reach + 1)) - reach;
    const Floats old(values.begin(), values.end());
    for (int32_t run = 0; run < split.outer * split.extent; ++run) {
      const int32_t at = run % split.extent;
      const int32_t from = run - at + std::clamp(at + distance, 0, split.extent - 1);
      std::copy_n(&old[from * split.inner], split.inner, &values[run * split.inner]);
    }
  }
}

std::span<float> AsFloats(Bytes& bytes) {
  return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
}

// `inputs` are as `reader` takes them.
std::vector<Floats> Evaluate(Runner& runner, const Model& reader, std::span<const Bytes> inputs) {
  const Model& model = runner.model();
  runner.interpreter().ResetState();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Convert(reader.tensor(reader.inputs()[i]), inputs[i], model.tensor(model.inputs()[i]),
            runner.input(i));
  }
  runner.Invoke();
  std::vector<Floats> outputs;
  for (const TensorId id : model.outputs())
    outputs.push_back(ToReal(model.tensor(id), runner.output(outputs.size())));
  return outputs;
}

// On the samples set aside. The error of the integer model's outputs is what must not get worse,
// but a few borderline samples decide it. The loss is steadier, and chooses among the epochs that
// pass.
struct Score {
  double error = 0;
  double loss = 0;
};

class Trainer {
 public:
  Trainer(const Graph& integer, const Recipe& recipe, const TrainingSet& set,
          const Settings& settings)
      : set_(set), settings_(settings), parameters_(integer, recipe) {
    while (teachers_.size() < std::min<size_t>(settings.threads, kParts))
      teachers_.push_back(std::make_unique<Teacher>(set.teacher, integer));
    for (const size_t i : SpreadIndices(set.split.held_out.size(), kMaxHeldOut))
      held_out_.push_back({set.split.held_out[i]});
    const Simulation simulation(parameters_.Apply(parameters_.start()));
    const std::vector<TensorId> variables = parameters_.Variables(simulation);
    if (variables.empty()) throw Error("the recipe quantizes nothing that training could change");
    const Tape check(simulation.graph, Compile(simulation.graph), variables);
    objective_.emplace(simulation.graph, teachers_[0]->features());
    for (const Draw& draw : held_out_) objective_->Observe(MakeExample(draw, *teachers_[0]));
  }

  const Floats& start() const { return parameters_.start(); }

  Graph Lowered(std::span<const float> values) const {
    Graph graph = parameters_.Apply(values);
    Lower(graph);
    return graph;
  }

  Score Judge(const Graph& integer) const {
    Runner runner(Compile(integer));
    const Simulation simulation(integer);
    Tape tape(simulation.graph, Compile(simulation.graph), parameters_.Variables(simulation));
    const auto count = static_cast<double>(held_out_.size());
    Score score;
    for (const Draw& draw : held_out_) {
      const Example example = MakeExample(draw, *teachers_[0]);
      score.error +=
          objective_->Error(example, Evaluate(runner, *set_.teacher, example.inputs)) / count;
      tape.Forward(example.inputs);
      score.loss += objective_->Seed(example, tape) / count;
    }
    return score;
  }

  // The start stands for the model, the recipe and the samples, from which it was made.
  Checkpoint Begin(const Graph& integer, double loss) const {
    const std::string options =
        fmt::format("{} {} {} {}", settings_.epochs, settings_.learning_rate, settings_.seed,
                    set_.samples.size());
    uint64_t run = Hash(Compile(integer).bytes(), Hash(std::as_bytes(std::span(options))));
    run = Hash(std::as_bytes(std::span(set_.labels)), run);
    const Floats zeros(parameters_.start().size());
    return {run, 0, 0, loss, parameters_.start(), parameters_.start(), zeros, zeros};
  }

  // False if training has diverged.
  bool RunEpoch(Checkpoint& state) const {
    const Model& teacher = *set_.teacher;
    const bool varies = std::ranges::all_of(teacher.inputs(), [&](TensorId id) {
      return teacher.tensor(id).type == DataType::kFloat32;
    });
    const std::vector<Draw> draws =
        DrawEpoch(set_.split.fitted, settings_.seed, state.epochs, varies);
    const size_t batches = (draws.size() + kBatchSize - 1) / kBatchSize;
    for (size_t batch = 0; batch < batches; ++batch) {
      const size_t first = draws.size() * batch / batches;
      const Floats gradient =
          Gradient(state.values,
                   std::span(draws).subspan(first, draws.size() * (batch + 1) / batches - first));
      if (!std::ranges::all_of(gradient, [](float value) { return std::isfinite(value * value); }))
        return false;
      Update(state, gradient, state.epochs * batches + batch, settings_.epochs * batches);
      if (settings_.progress) settings_.progress("training", batch + 1, batches);
    }
    ++state.epochs;
    return true;
  }

 private:
  Example Read(size_t sample) const {
    const Model& model = *set_.teacher;
    Example example;
    for (size_t i = 0; i < model.inputs().size(); ++i) {
      const TensorView input = model.tensor(model.inputs()[i]);
      set_.samples.Read(sample, i, input, example.inputs.emplace_back(input.bytes()));
    }
    const size_t rows = set_.labels.size() / set_.samples.size();
    example.classes =
        ToClasses(ClassLayout(model), std::span(set_.labels).subspan(sample * rows, rows));
    return example;
  }

  Example MakeExample(const Draw& draw, Teacher& teacher) const {
    Example example = Read(draw.sample);
    if (draw.share > 0) {
      Example other = Read(draw.other);
      for (size_t i = 0; i < other.inputs.size(); ++i)
        Blend(AsFloats(example.inputs[i]), AsFloats(other.inputs[i]), draw.share);
      Blend(example.classes, other.classes, draw.share);
    }
    const Model& model = *set_.teacher;
    for (size_t i = 0; draw.shifts != 0 && i < example.inputs.size(); ++i) {
      Shift(AsFloats(example.inputs[i]), model.tensor(model.inputs()[i]).shape, draw.shifts);
    }
    teacher.FillTargets(example);
    return example;
  }

  Floats Gradient(const Floats& values, std::span<const Draw> batch) const {
    const Simulation simulation(parameters_.Apply(values));
    const OwnedModel model = Compile(simulation.graph);
    const std::vector<TensorId> variables = parameters_.Variables(simulation);
    std::vector<Floats> parts(kParts, Floats(values.size()));
    std::atomic<size_t> next = 0;
    const auto work = [&](Teacher* teacher) {
      Tape tape(simulation.graph, model, variables);
      for (size_t part = next++; part < kParts; part = next++) {
        for (size_t i = part; i < batch.size(); i += kParts) {
          const Example example = MakeExample(batch[i], *teacher);
          tape.Forward(example.inputs);
          objective_->Seed(example, tape);
          tape.Backpropagate();
        }
        parameters_.Collect(simulation, values, tape, parts[part]);
      }
    };
    std::vector<std::future<void>> workers;
    for (size_t i = 1; i < teachers_.size(); ++i)
      workers.push_back(std::async(std::launch::async, work, teachers_[i].get()));
    work(teachers_[0].get());
    for (std::future<void>& worker : workers) worker.get();
    for (size_t part = 1; part < kParts; ++part)
      std::ranges::transform(parts[0], parts[part], parts[0].begin(), std::plus());
    return std::move(parts[0]);
  }

  // Adam. The rate falls to zero along a cosine, so that weights near a boundary settle on one
  // side.
  void Update(Checkpoint& state, const Floats& gradient, size_t step, size_t steps) const {
    constexpr float kGradientDecay = 0.9F;
    constexpr float kSquareDecay = 0.999F;
    const auto done = static_cast<double>(step);
    const double schedule =
        (1 + std::cos(std::numbers::pi * done / static_cast<double>(steps))) / 2;
    const auto rate = static_cast<float>(settings_.learning_rate * schedule *
                                         std::sqrt(1 - std::pow(kSquareDecay, done + 1)) /
                                         (1 - std::pow(kGradientDecay, done + 1)));
    for (size_t i = 0; i < gradient.size(); ++i) {
      state.mean_gradient[i] += (1 - kGradientDecay) * (gradient[i] - state.mean_gradient[i]);
      state.mean_square[i] +=
          (1 - kSquareDecay) * (gradient[i] * gradient[i] - state.mean_square[i]);
      state.values[i] -= rate * state.mean_gradient[i] / (std::sqrt(state.mean_square[i]) + 1e-15F);
    }
    parameters_.Constrain(state.values, state.mean_square,
                          static_cast<float>(settings_.learning_rate * schedule));
  }

  const TrainingSet& set_;
  const Settings& settings_;
  Parameters parameters_;
  std::vector<std::unique_ptr<Teacher>> teachers_;  // One for each thread.
  std::vector<Draw> held_out_;
  std::optional<Objective> objective_;
};

// Gives the file to save progress in. One that holds another run's is left for that run.
std::filesystem::path Resume(const std::filesystem::path& path, Checkpoint& state,
                             std::vector<std::string>& warnings) {
  const std::filesystem::path aside = fmt::format("{}.{:016x}", path.string(), state.run);
  if (std::optional<Checkpoint> saved = ReadCheckpoint(aside);
      saved && saved->values.size() == state.values.size()) {
    state = *std::move(saved);
    return aside;
  }
  std::optional<Checkpoint> saved = ReadCheckpoint(path);
  if (!saved) return path;
  if (saved->run == state.run && saved->values.size() == state.values.size()) {
    state = *std::move(saved);
    return path;
  }
  warnings.push_back(fmt::format(
      "{} is from another model, data or options, so it was kept and training started afresh",
      path.string()));
  return aside;
}

}  // namespace

Trained Train(QuantizeResult& quantized, const Recipe& recipe, const TrainingSet& set,
              const Settings& settings) {
  const Trainer trainer(quantized.graph, recipe, set, settings);
  const Score start = trainer.Judge(trainer.Lowered(trainer.start()));
  Checkpoint state = trainer.Begin(quantized.graph, start.loss);
  if (settings.after_epoch) settings.after_epoch({0, start.loss, 0});
  const std::filesystem::path checkpoint =
      settings.checkpoint.empty() ? std::filesystem::path()
                                  : Resume(settings.checkpoint, state, quantized.warnings);
  while (state.epochs < settings.epochs) {
    if (!trainer.RunEpoch(state)) {
      quantized.warnings.push_back(fmt::format(
          "training stopped in epoch {}, where a gradient was not finite", state.epochs + 1));
      break;
    }
    const Score score = trainer.Judge(trainer.Lowered(state.values));
    if (score.error <= start.error && score.loss < state.best_loss) {
      state.best_loss = score.loss;
      state.best_epoch = state.epochs;
      state.best_values = state.values;
    }
    if (!checkpoint.empty()) WriteCheckpoint(checkpoint, state);
    if (settings.after_epoch) settings.after_epoch({state.epochs, score.loss, state.best_epoch});
  }
  if (state.best_epoch > 0) quantized.graph = trainer.Lowered(state.best_values);
  return {state.best_epoch, checkpoint};
}

}  // namespace octavo::training
