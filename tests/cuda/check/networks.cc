// Whole models: their bits beside the fastest CPU back end's, and their times.

#include "tests/cuda/networks.h"

#include <sstream>
#include <thread>

#include "kernels/cuda/backend.h"
#include "support/error.h"
#include "support/file.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/check/check.h"

namespace octavo::testing {
namespace {

constexpr double kSeconds = 0.4;

// Inputs and outputs that stay in the GPU's memory.
class Resident {
 public:
  Resident(Runner& runner, const std::vector<Bytes>& inputs) : runner_(runner) {
    Require(cuda::Gpu(0).MakeQueue(cuda::Gpu(0).traits(), waiter_));
    for (const Bytes& input : inputs) {
      const cuda::Transfer copy{Allocate(input.size()), input.data(), input.size()};
      Require(cuda::Gpu(0).Copy({&copy, 1}, nullptr));
      inputs_.push_back(copy.to);
    }
    for (size_t i = 0; i < runner.model().outputs().size(); ++i)
      outputs_.push_back(Allocate(runner.output(i).size()));
  }

  void Run() {
    Require(cuda::InvokeOnDevice(runner_.interpreter(), {inputs_, outputs_, nullptr}));
    Require(waiter_->Follow(nullptr));
    Require(waiter_->Wait());
  }

  std::vector<Bytes> Outputs() {
    std::vector<Bytes> outputs;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Bytes& bytes = outputs.emplace_back(runner_.output(i).size());
      const cuda::Transfer copy{bytes.data(), outputs_[i], bytes.size()};
      Require(cuda::Gpu(0).Copy({&copy, 1}, nullptr));
    }
    return outputs;
  }

 private:
  void* Allocate(size_t bytes) {
    Require(cuda::Gpu(0).Allocate(bytes, cuda::MemoryKind::kDevice, memory_.emplace_back()));
    return memory_.back().get();
  }

  Runner& runner_;
  std::unique_ptr<cuda::Queue> waiter_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

struct Runners {
  explicit Runners(const OwnedModel& model)
      : gpu(model, RunOptions{"cuda"}),
        cpu(model, RunOptions{"auto", static_cast<int>(std::clamp(
                                          std::thread::hardware_concurrency(), 1U, 8U))}) {}

  Runner gpu;
  Runner cpu;
};

int Measure(const std::string& name, Runners& runners) {
  Runner& runner = runners.gpu;
  for (Runner* each : {&runner, &runners.cpu}) each->interpreter().ResetState();
  const std::vector<Bytes> inputs = InputsFor(runner.model());
  const std::vector<Bytes> expected = Invoke(runners.cpu, inputs);
  Resident resident(runner, inputs);
  resident.Run();
  bool same = HaveSameBits(runner.model(), resident.Outputs(), expected);
  runner.interpreter().ResetState();
  same &= HaveSameBits(runner.model(), Invoke(runner, inputs), expected);
  const double whole = MedianMilliseconds(kSeconds, [&] { runner.Invoke(); });
  const double alone = MedianMilliseconds(kSeconds, [&] { resident.Run(); });
  const auto steps = std::ranges::count_if(runner.prepared().steps(),
                                           [](const Step& step) { return step.node_count > 0; });
  fmt::print("{:<36} {:8.3f} ms ({:.3f} ms without transfers), {} step{}, {}\n", name, whole, alone,
             steps, steps == 1 ? "" : "s", same ? "exact" : "DIFFERS");
  return same ? 0 : 1;
}

}  // namespace

std::vector<Bytes> InputsFor(const Model& model) {
  std::vector<Bytes> inputs;
  for (const TensorId id : model.inputs()) {
    const TensorView input = model.tensor(id);
    const auto seed = static_cast<uint32_t>(inputs.size());
    Bytes& bytes = inputs.emplace_back(input.type == DataType::kFloat32
                                           ? ToBytes(RandomFloats(input.elements(), seed))
                                           : SeededBytes(input.bytes(), seed));
    if (input.type == DataType::kFloat32 || IsCodeType(input.type)) continue;
    for (size_t i = 0; i < bytes.size(); ++i)
      bytes[i] &= std::byte{i % (ElementBits(input.type) / 8) == 0};
  }
  return inputs;
}

int CheckNetworks() {
  int wrong = 0;
  for (const DataType type : {DataType::kInt8, DataType::kInt16}) {
    for (const auto& [name, make] : kNetworks) {
      for (const int32_t batch : {1, 128}) {
        Runners runners(make(batch, 224, type));
        wrong += Measure(fmt::format("{} {} batch {}", name, Name(type), batch), runners);
      }
    }
  }
  return wrong;
}

int CheckFile(const std::string& argument, bool profiles) {
  std::istringstream parts(argument);
  std::string path;
  std::getline(parts, path, '@');
  const std::string name = std::filesystem::path(path).stem();
  const OwnedModel model(ReadFile(path));
  Runners runners(model);
  const auto measure = [&](const std::string& title, const std::vector<int32_t>& extents) {
    if (profiles) TimeLaunches(title, model, extents);
    return Measure(title, runners);
  };
  if (parts.eof()) return measure(name, {});
  int wrong = 0;
  for (std::string choice; std::getline(parts, choice, '@');) {
    std::istringstream numbers(choice);
    std::vector<int32_t> extents;
    for (int32_t extent = 0; numbers >> extent; numbers.ignore()) extents.push_back(extent);
    if (extents.size() != runners.gpu.extents().size())
      throw Error("{}: the model has {} open axes", name, runners.gpu.extents().size());
    for (Runner* each : {&runners.gpu, &runners.cpu}) each->SetExtents(extents);
    wrong += measure(fmt::format("{} at {}", name, choice), extents);
  }
  return wrong;
}

}  // namespace octavo::testing
