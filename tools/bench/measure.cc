#include "tools/bench/measure.h"

#include <algorithm>
#include <random>

#include "hosted/heap.h"
#include "hosted/hosted_interpreter.h"
#include "hosted/mapped_file.h"
#include "runtime/open/decoder.h"
#include "runtime/ops/attention.h"
#include "tools/bench/decoder.h"
#include "tools/bench/load.h"
#include "tools/bench/timing.h"

namespace octavo::bench {
namespace {

// Floats from -1 to 1, any codes, and zero for plain integers, which may be indices.
std::vector<std::vector<std::byte>> SeededInputs(const Model& model) {
  std::mt19937 random(0);
  std::vector<std::vector<std::byte>> inputs;
  for (const TensorId id : model.inputs()) {
    const TensorView tensor = model.tensor(id);
    std::vector<std::byte>& bytes = inputs.emplace_back(tensor.bytes());
    if (tensor.type == DataType::kFloat32) {
      std::generate_n(reinterpret_cast<float*>(bytes.data()), tensor.elements(),
                      [&] { return static_cast<float>(random() >> 8) * 0x1p-23F - 1; });
    } else if (tensor.is_quantized()) {
      std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
    }
  }
  return inputs;
}

// Attention skips masked keys, so a mask of zeros would leave it nothing to do. Plain integer
// inputs that lead to masks are set to ones, if that shows more keys.
void Unmask(Interpreter& interpreter, const PreparedModel& prepared,
            std::vector<std::vector<std::byte>>& inputs) {
  const Model& model = prepared.model();
  int first = 0;
  while (first < model.node_count() && (&model.node(first).op() != &ops::kAttention ||
                                        !model.node(first).input(ops::kMask).present()))
    ++first;
  if (first == model.node_count()) return;
  const TensorView mask = model.node(first).input(ops::kMask);
  const auto count_seen = [&]() -> ptrdiff_t {
    for (size_t i = 0; i < inputs.size(); ++i)
      std::ranges::copy(inputs[i], interpreter.input(i).begin());
    for (size_t step = 0; prepared.steps()[step].first_node < first; ++step) {
      if (!interpreter.RunStep(step).ok()) return -1;
    }
    const auto zeros = std::ranges::count(interpreter.tensor(mask.id), std::byte{0});
    return mask.type == DataType::kBool ? mask.elements() - zeros : zeros;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView input = model.tensor(model.inputs()[i]);
    if (input.is_quantized() || input.type == DataType::kFloat32) continue;
    const ptrdiff_t before = count_seen();
    for (size_t at = 0; at < inputs[i].size(); at += ElementBits(input.type) / 8)
      inputs[i][at] = std::byte{1};
    if (count_seen() <= before) std::ranges::fill(inputs[i], std::byte{0});
  }
  interpreter.ResetState();
}

uint64_t Checksum(const Interpreter& interpreter) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (size_t i = 0; i < interpreter.model().outputs().size(); ++i) {
    for (const std::byte byte : interpreter.output(i))
      hash = (hash ^ static_cast<uint64_t>(byte)) * 0x100000001B3;
  }
  return hash;
}

// From other extents to the present ones.
double TimeResizing(HostedInterpreter& hosted) {
  const std::vector<int32_t> present = hosted.extents();
  std::vector<int32_t> other = present;
  for (int i = 0; i < hosted.shapes().axis_count(); ++i) {
    const int32_t bound = hosted.shapes().axis(i).bound;
    if (bound > 1) other[i] = present[i] == bound ? bound / 2 : bound;
  }
  Timings timings;
  for (int turn = 0; turn < 101 && hosted.Resize(other).ok(); ++turn) {
    const auto before = Clock::now();
    Check(hosted.Resize(present));
    timings.Add(MicrosecondsSince(before));
  }
  return timings.count() == 0 ? 0 : timings.Percentile(50);
}

// `resident` is the size of the process before the model was loaded.
template <typename TimeRun>
void TimeRuns(HostedInterpreter& hosted, double seconds, int64_t resident, const TimeRun& time_run,
              Measurement& result) {
  result.first_us = time_run();
  result.resident_bytes = PeakResidentBytes() - resident;
  result.memory_bytes = hosted.memory_bytes();
  result.checksum = Checksum(hosted.interpreter());
  Timings timings;
  const auto start = Clock::now();
  do {
    timings.Add(time_run());
  } while (MicrosecondsSince(start) < seconds * 1e6);
  result.runs = timings.count();
  result.min_us = timings.Percentile(0);
  result.median_us = timings.Percentile(50);
  result.p90_us = timings.Percentile(90);
  result.p99_us = timings.Percentile(99);
}

void TimeInferences(HostedInterpreter& hosted, const Options& options, int64_t resident,
                    Measurement& result) {
  Interpreter& interpreter = hosted.interpreter();
  auto inputs = SeededInputs(hosted.model());
  Unmask(interpreter, hosted.prepared(), inputs);
  const bool has_cache = ContextOf(hosted.model()) > 0;
  const auto prepare = [&] {
    if (has_cache) interpreter.ResetState();
    for (size_t i = 0; i < inputs.size(); ++i)
      std::copy_n(inputs[i].data(), inputs[i].size(), interpreter.input(i).data());
  };
  const auto time_run = [&] {
    prepare();
    const auto before = Clock::now();
    const Status status = interpreter.Invoke();
    const double time = MicrosecondsSince(before);
    if (!status.ok()) Check(status);
    return time;
  };
  TimeRuns(hosted, options.seconds, resident, time_run, result);
  if (options.profile) result.nodes = Profile(hosted, options.seconds, prepare);
}

}  // namespace

Measurement Measure(const Options& options) {
  Measurement result;
  PrepareOptions prepare{.backends = {}, .threads = options.threads};
  Check(ResolveBackend(options.backend, prepare));
  const int64_t resident = ResidentBytes();
  const auto loading = Clock::now();
  MappedFile mapped;
  const bool as_stored = options.input_shapes.empty() && options.bounds.empty() &&
                         options.fixed_inputs.empty() && options.cut_inputs.empty() &&
                         options.cut_outputs.empty() && !options.context;
  const Status opened = mapped.Open(options.model.c_str());
  if (opened.code() == StatusCode::kInvalidArgument) Check(opened, options.model + ": ");
  const ModelBytes file = as_stored && IsOctavoFile(mapped.bytes())
                              ? ModelBytes{nullptr, mapped.bytes()}
                              : ConvertModel(options);
  Model model;
  Check(Model::Load(file.bytes, AllOperators(), model), options.model + ": ");
  OpenShapes shapes;
  Check(OpenShapes::Load(model, shapes), options.model + ": ");
  bool bounded = false;
  for (int i = 0; i < shapes.axis_count(); ++i) bounded = bounded || shapes.axis(i).bound > 1;
  bounded = bounded && !options.times_tokens();
  if (!file.owner && !bounded && !options.times_tokens()) prepare.observer = &mapped;
  HostedInterpreter hosted;
  Check(hosted.Create(model, prepare, {.reserve = bounded}), options.model + ": ");
  if (!file.owner) Check(mapped.Detach(model), options.model + ": ");
  result.load_us = MicrosecondsSince(loading);
  result.backend = prepare.backends[0]->name;
  if (options.times_tokens()) {
    DecoderRun decoder(hosted, options);
    TimeRuns(hosted, options.seconds, resident, [&] { return decoder.Time(); }, result);
    decoder.Report(result);
    result.macs = Macs(hosted.model());
    return result;
  }
  result.macs = Macs(model);
  TimeInferences(hosted, options, resident, result);
  if (bounded) result.resize_us = TimeResizing(hosted);
  return result;
}

}  // namespace octavo::bench
