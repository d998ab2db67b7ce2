#include "quantizer/training/trainer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <numbers>
#include <random>
#include <ranges>

#include "data/feeder.h"
#include "graph/edit/open_axes.h"
#include "graph/ir/values.h"
#include "graph/lowering/lower.h"
#include "quantizer/training/checkpoint.h"
#include "quantizer/training/examples.h"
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

// On the samples set aside. The verdict on the integer model is what must not get worse, but a few
// borderline samples decide it. The loss is steadier, and chooses among the epochs that pass.
struct Score {
  bool IsNoWorseThan(const Score& start) const {
    if (start.verification.passed() && !verification.passed()) return false;
    // Labels may lead away from the float model, and to better answers.
    if (verification.second_accuracy > start.verification.second_accuracy) return true;
    for (size_t i = 0; i < verification.outputs.size(); ++i) {
      const TaskSqnr* worst = verification.outputs[i].worst();
      if (worst != nullptr &&
          worst->decibels < start.verification.outputs[i].worst()->Pessimistic(1))
        return false;
    }
    return true;
  }

  Verification verification;
  double loss = 0;
};

// The simulation of an integer graph at one example's extents, ready for any number of tapes.
struct SizedSimulation {
  SizedSimulation(const Graph& integer, const Parameters& parameters, const Ints& own_extents)
      : extents(own_extents),
        simulation(FixedAt(integer, extents)),
        model(Compile(simulation.graph)),
        variables(parameters.Variables(simulation)) {}

  Ints extents;
  Simulation simulation;
  OwnedModel model;
  std::vector<TensorId> variables;
};

// A tape that follows the examples' extents.
class Student {
 public:
  // The first two outlive it.
  Student(const Graph& integer, const Parameters& parameters,
          std::shared_ptr<const SizedSimulation> first)
      : integer_(integer), parameters_(parameters) {
    Use(std::move(first));
  }

  bool Fits(const Example& example) const { return example.extents == sized_->extents; }
  const Simulation& simulation() const { return sized_->simulation; }
  Tape& tape() { return *tape_; }

  // Unless it fits, the gradients so far are lost.
  Tape& Forward(const Example& example, bool fresh) {
    if (!Fits(example)) {
      if (!fresh) throw Error("the samples of a stream must have one shape to train on");
      Use(std::make_shared<SizedSimulation>(integer_, parameters_, example.extents));
    }
    tape_->Forward(example.inputs, fresh);
    return *tape_;
  }

 private:
  void Use(std::shared_ptr<const SizedSimulation> sized) {
    tape_.emplace(sized->simulation.graph, sized->model, sized->variables);
    sized_ = std::move(sized);
  }

  const Graph& integer_;
  const Parameters& parameters_;
  std::shared_ptr<const SizedSimulation> sized_;
  std::optional<Tape> tape_;
};

class Trainer {
 public:
  Trainer(const Graph& integer, const Recipe& recipe, const TrainingSet& set,
          const Settings& settings)
      : set_(set),
        settings_(settings),
        verify_(set.verify),
        examples_(set.teacher, set.samples, set.labels, set.verify.streaming),
        parameters_(integer, recipe) {
    while (teachers_.size() < std::min<size_t>(settings.threads, kParts))
      teachers_.push_back(std::make_unique<Teacher>(set.teacher, integer));
    const size_t aside = set.split.held_out.size();
    const std::vector<size_t> some = SomeIndices(aside, kMaxHeldOut, verify_.streaming);
    for (const size_t i : some) held_out_.push_back(set.split.held_out[i]);
    held_out_runs_ = examples_.InOrder(held_out_);
    verify_.labels = SelectLabels(verify_.labels, aside, some);
    verify_.layer_samples = 0;
    verify_.progress = {};
    const Simulation simulation(
        FixedAt(parameters_.Apply(parameters_.start()), ExtentsOf(integer)));
    const std::vector<TensorId> variables = parameters_.Variables(simulation);
    if (variables.empty()) throw Error("the recipe quantizes nothing that training could change");
    const Tape check(simulation.graph, Compile(simulation.graph), variables);
    objective_.emplace(simulation.graph, teachers_[0]->features(), verify_.profiles);
    for (const Draw& draw : std::views::join(held_out_runs_))
      objective_->Observe(examples_.Make(draw, *teachers_[0]));
  }

  const Floats& start() const { return parameters_.start(); }

  Graph Lowered(std::span<const float> values) const {
    Graph graph = parameters_.Apply(values);
    Lower(graph);
    return graph;
  }

  Score Judge(const Graph& integer) const {
    const SampleSubset aside(set_.samples, held_out_);
    Score score{Verify(set_.teacher, Compile(integer), aside, verify_)};
    Student student(integer, parameters_, Simulate(integer));
    for (const Draw& draw : std::views::join(held_out_runs_)) {
      const Example example = examples_.Make(draw, *teachers_[0]);
      Tape& tape = student.Forward(example, draw.fresh);
      score.loss += objective_->Seed(example, tape) / static_cast<double>(held_out_.size());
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
    const std::vector<Run> draws =
        examples_.DrawEpoch(set_.split.fitted, settings_.seed, state.epochs);
    const size_t batches = (set_.split.fitted.size() - 1) /
                               (kBatchSize * std::min<size_t>(held_out_runs_[0].size(), 4)) +
                           1;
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
  std::shared_ptr<const SizedSimulation> Simulate(const Graph& integer) const {
    return std::make_shared<SizedSimulation>(integer, parameters_, ExtentsOf(integer));
  }

  Floats Gradient(const Floats& values, std::span<const Run> batch) const {
    const Graph integer = parameters_.Apply(values);
    const std::shared_ptr<const SizedSimulation> usual = Simulate(integer);
    std::vector<Floats> parts(kParts, Floats(values.size()));
    std::atomic<size_t> next = 0;
    const auto work = [&](Teacher* teacher) {
      Student student(integer, parameters_, usual);
      for (size_t part = next++; part < kParts; part = next++) {
        const auto collect = [&] {
          parameters_.Collect(student.simulation(), values, student.tape(), parts[part]);
        };
        for (size_t i = part; i < batch.size(); i += kParts) {
          for (const Draw& draw : batch[i]) {
            const Example example = examples_.Make(draw, *teacher);
            if (!student.Fits(example)) collect();
            Tape& tape = student.Forward(example, draw.fresh);
            objective_->Seed(example, tape);
            tape.Backpropagate();
          }
        }
        collect();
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
  VerifyOptions verify_;
  Examples examples_;
  Parameters parameters_;
  std::vector<std::unique_ptr<Teacher>> teachers_;  // One for each thread.
  std::vector<size_t> held_out_;
  std::vector<Run> held_out_runs_;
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
    if (score.IsNoWorseThan(start) && score.loss < state.best_loss) {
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
