// Runs a graph on the calibration samples, and shows every tensor of each.

#include <algorithm>

#include "data/open_samples.h"
#include "graph/edit/open_axes.h"
#include "quantizer/calibration/calibrate.h"
#include "support/error.h"

namespace octavo {
namespace {

// A small sample alone spends its time reading the weights. Several run together where the batch is
// the only open axis, and each tensor that follows it has one row for each sample.
int32_t SamplesTogether(const Graph& graph, const Calibration& calibration) {
  constexpr int64_t kCacheBytes = 256 << 10;
  constexpr int64_t kMost = 24;
  if (graph.axes.size() != 1 || calibration.streaming.enabled) return 1;
  const OpenAxis& axis = graph.axes[0];
  if (axis.kind != AxisKind::kBatch || axis.extent != 1) return 1;
  const auto is_open = [](const Dim& dim) { return dim.is_open(); };
  int64_t largest = 1;
  const auto has_rows = [&](TensorId id) {
    const Dims dims = graph[id].dims();
    largest = std::max(largest, ByteSize(graph[id].type, graph[id].shape));
    return !dims.empty() && dims[0].AsAxis() == 0 && std::ranges::count_if(dims, is_open) == 1;
  };
  const auto suits = [&](const Node& node) {
    return !node.op->family->writes_state && std::ranges::all_of(node.outputs, has_rows);
  };
  if (!std::ranges::all_of(graph.inputs, has_rows) || !std::ranges::all_of(graph.nodes, suits))
    return 1;
  return static_cast<int32_t>(std::clamp<int64_t>(
      kCacheBytes / largest, 1, axis.bound > 0 ? std::min<int64_t>(axis.bound, kMost) : kMost));
}

class Observation {
 public:
  Observation(const Graph& graph, const Calibration& calibration, const TensorObserver& observer)
      : graph_(graph),
        samples_(*calibration.samples),
        observer_(observer),
        runner_(Compile(graph), RunOptions{.threads = calibration.threads, .observe = true}),
        feeder_(runner_, samples_, calibration.streaming) {}

  void RunAlone(size_t sample) {
    feeder_.Feed(sample);
    const Status status = Run(sample, 1);
    if (!status.ok()) throw Error("sample {}: {}", samples_.Number(sample), status.message());
  }

  // After Takes.
  void RunTogether(size_t first, int32_t count) {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const TensorView input = graph_.View(graph_.inputs[i]);
      for (int32_t row = 0; row < count; ++row) {
        samples_.Read(first + row, i, input,
                      runner_.input(i).subspan(row * input.bytes(), input.bytes()));
      }
    }
    const Status status = Run(first, count);
    for (int32_t row = 0; !status.ok() && row < count; ++row) RunAlone(first + row);  // To name it.
    ThrowIfFailed(status);
  }

  // Whether the next samples are each one row, and the graph is valid for so many.
  bool Takes(size_t first, int32_t count) {
    for (size_t sample = first; sample < first + count; ++sample) {
      if (ExtentsOf(graph_, samples_, sample)[0] != 1) return false;
    }
    return runner_.Resize({&count, 1}).ok();
  }

 private:
  Status Run(size_t first, size_t count) {
    const auto show = [&](TensorId id, std::span<const std::byte> stored) {
      const size_t bytes = stored.size() / count;
      for (size_t row = 0; row < count; ++row)
        observer_(first + row, id, stored.subspan(row * bytes, bytes));
    };
    Interpreter& interpreter = runner_.interpreter();
    for (size_t i = 0; i < graph_.inputs.size(); ++i) show(graph_.inputs[i], runner_.input(i));
    for (size_t step = 0; step < graph_.nodes.size(); ++step) {
      OCTAVO_TRY(interpreter.RunStep(step));
      const Node& node = graph_.nodes[step];
      const ModelNode compiled = runner_.model().node(static_cast<int>(step));
      for (size_t i = 0; i < node.outputs.size(); ++i)
        show(node.outputs[i], interpreter.tensor(compiled.output_ids()[i]));
      for (size_t i = 0; node.op->family->writes_state && i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNoTensor && graph_[node.inputs[i]].kind == TensorKind::kState)
          show(node.inputs[i], interpreter.tensor(compiled.input_ids()[i]));
      }
    }
    return {};
  }

  const Graph& graph_;
  const Samples& samples_;
  const TensorObserver& observer_;
  Runner runner_;
  Feeder feeder_;
};

}  // namespace

void Observe(const Graph& graph, const Calibration& calibration, std::string_view stage,
             const TensorObserver& observer) {
  Observation observation(graph, calibration, observer);
  const size_t total = calibration.samples->size();
  size_t together = SamplesTogether(graph, calibration);
  for (size_t done = 0; done < total;) {
    const auto count = static_cast<int32_t>(std::min(together, total - done));
    if (count == 1) {
      observation.RunAlone(done++);
    } else if (observation.Takes(done, count)) {
      observation.RunTogether(done, count);
      done += count;
    } else {
      together = 1;
    }
    if (calibration.progress) calibration.progress(stage, done, total);
  }
}

}  // namespace octavo
