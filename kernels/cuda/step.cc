#include "kernels/cuda/step.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <new>

#include "kernels/cuda/program.h"
#include "runtime/ops/fake_quant.h"

namespace octavo::cuda {
namespace {

struct Resources {
  std::mutex mutex;
  std::unique_ptr<Program> program;
};

struct StepCall {
  OpenDevice open;
  std::span<const ModelNode> nodes;
  std::span<const TensorId> results;  // Those that the run writes and that outlive it.
  std::atomic<Resources*>* resources;

  Resources& Acquire() const {
    Resources* existing = resources->load();
    if (existing != nullptr) return *existing;
    auto created = std::make_unique<Resources>();
    return resources->compare_exchange_strong(existing, created.get()) ? *created.release()
                                                                       : *existing;
  }

  Status Build(std::unique_ptr<Program>& program) const {
    Device* device = nullptr;
    OCTAVO_TRY(open(device));
    std::vector<const NodeView*> views;
    for (const ModelNode& node : nodes) views.push_back(&node);
    return Program::Build(*device, views, results, program);
  }

  Status Run(const Frame& frame) const try {
    Resources& own = Acquire();
    const std::lock_guard lock(own.mutex);
    if (!own.program) OCTAVO_TRY(Build(own.program));
    return own.program->Run([&](TensorId id) { return frame.arena + frame.offsets[Index(id)]; });
  } catch (const std::bad_alloc&) {
    return OutOfMemory("the host ran out of memory while setting up the GPU");
  }
};

bool HasQuantizedActivation(const NodeView& node) {
  const auto is_one = [](const TensorView& tensor) {
    return !tensor.is_constant() && (tensor.is_quantized() || tensor.quantization.per_row());
  };
  return is_one(node.input(0)) || (node.output_count() > 0 && is_one(node.output(0))) ||
         &node.op() == &ops::kFakeQuant;
}

}  // namespace

bool PrepareStep(PrepareContext& context, OpenDevice open, Runs runs) {
  // A step holds device memory for its extents, which binding it again would lose.
  if (context.is_bound_again()) return false;
  int followers = -1;
  bool worthwhile = runs == Runs::kAll;
  while (followers < context.followers() &&
         TranslatorOf(context.follower(followers + 1)) != nullptr)
    worthwhile |= HasQuantizedActivation(context.follower(++followers));
  if (followers < 0 || !worthwhile) return false;
  context.FuseFollowers(followers);

  const auto count = static_cast<size_t>(followers) + 1;
  auto* nodes = context.Allocate<ModelNode>(count);
  std::vector<TensorId> results;
  for (int i = 0; i <= followers; ++i) {
    const ModelNode node = context.follower(i);
    if (nodes != nullptr) new (nodes + i) ModelNode(node);
    for (int k = 0; k < node.output_count(); ++k) {
      if (!context.DiesWithin(node.output(k), followers)) results.push_back(node.output(k).id);
    }
  }
  auto* stored = context.Allocate<TensorId>(results.size());
  auto* resources = context.Allocate<std::atomic<Resources*>>(1);
  if (resources == nullptr) return context.Bind(StepCall{});  // The need is only being measured.
  std::ranges::copy(results, stored);
  return context.Bind(StepCall{open,
                               {nodes, count},
                               {stored, results.size()},
                               new (resources) std::atomic<Resources*>(nullptr)});
}

void ReleaseSteps(const PreparedModel& prepared, const Backend& backend) {
  for (const Step& step : prepared.steps()) {
    if (step.backend == &backend)
      delete static_cast<const StepCall*>(step.call)->resources->exchange(nullptr);
  }
}

}  // namespace octavo::cuda
