#include "kernels/cuda/step.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <string_view>

#include "runtime/ops/fake_quant.h"

namespace octavo::cuda {
namespace {

// It lies in the model's memory, and outlasts each binding for new extents.
class Slot {
 public:
  static constexpr char kKind = 0;
  static constexpr PackKey kKey{&kKind};

  Session& session() const {
    Session* existing = session_.load();
    if (existing != nullptr) return *existing;
    auto created = std::make_unique<Session>();
    return session_.compare_exchange_strong(existing, created.get()) ? *created.release()
                                                                     : *existing;
  }
  void Release() const { delete session_.exchange(nullptr); }

 private:
  mutable std::atomic<Session*> session_ = nullptr;
};

struct StepCall {
  OpenDevice open;
  NodeRange range;
  const Slot* slot;

  Status Run(const RunRequest& request) const try {
    return slot->session().Run(open, range, request);
  } catch (const std::bad_alloc&) {
    return OutOfMemory("the host ran out of memory while setting up the GPU");
  }

  Status Run(const Frame& frame) const {
    const auto place = [&](TensorId id) { return Place{frame.arena + frame.offsets[Index(id)]}; };
    return Run(RunRequest{place, {}, frame.executor});
  }
};

bool IsOnGpu(const Step& step) { return step.backend->name == std::string_view(kBackendName); }

bool HasQuantizedActivation(const NodeView& node) {
  const auto is_one = [](const TensorView& tensor) {
    return !tensor.is_constant() && (tensor.is_quantized() || tensor.quantization.per_row());
  };
  return is_one(node.input(0)) || (node.output_count() > 0 && is_one(node.output(0))) ||
         &node.op() == &ops::kFakeQuant;
}

// The call of a model that is one step on the device, and computes each of its outputs. Or null.
const StepCall* WholeModelOf(const Interpreter& interpreter) {
  const Model& model = interpreter.model();
  const auto steps = interpreter.steps();
  if (steps.empty() || !IsOnGpu(steps[0]) || steps[0].node_count != model.node_count() ||
      DependsOnData(model))
    return nullptr;
  const auto is_computed_once = [&](TensorId id) {
    return model.tensor(id).kind == TensorKind::kActivation && model.placement(id).first_use >= 0 &&
           std::ranges::count(model.outputs(), id) == 1;
  };
  return std::ranges::all_of(model.outputs(), is_computed_once)
             ? static_cast<const StepCall*>(steps[0].call)
             : nullptr;
}

Status InvokeThroughHost(Device& copier, Interpreter& interpreter, const DeviceBuffers& buffers) {
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < buffers.inputs.size(); ++i) {
    const auto own = interpreter.input(i);
    if (buffers.inputs[i] != nullptr)
      transfers.push_back({own.data(), buffers.inputs[i], own.size()});
  }
  OCTAVO_TRY(copier.Copy(transfers, buffers.stream));
  OCTAVO_TRY(interpreter.Invoke());
  transfers.clear();
  for (size_t i = 0; i < buffers.outputs.size(); ++i) {
    const auto own = interpreter.output(i);
    if (buffers.outputs[i] != nullptr)
      transfers.push_back({buffers.outputs[i], own.data(), own.size()});
  }
  return copier.Copy(transfers, buffers.stream);
}

}  // namespace

bool PrepareStep(PrepareContext& context, OpenDevice open, Runs runs) {
  int count = 0;
  bool worthwhile = runs == Runs::kAll;
  while (count <= context.followers() && TranslatorOf(context.follower(count)) != nullptr)
    worthwhile |= HasQuantizedActivation(context.follower(count++));
  if (count == 0 || !worthwhile || !context.CanPack(Slot::kKey)) return false;
  context.FuseFollowers(count - 1);
  const Span<const int32_t> extents = context.extents();
  auto* kept = context.Allocate<int32_t>(extents.size());
  if (kept != nullptr) std::ranges::copy(extents, kept);
  const Slot* slot = context.Pack<Slot>(Slot::kKey, 1, [](Slot* to) { new (to) Slot; });
  return context.Bind(
      StepCall{open,
               {context.model(), context.node_index(), count, {kept, kept ? extents.size() : 0}},
               slot});
}

void ReleaseSteps(const PreparedModel& prepared) {
  for (const Step& step : prepared.steps()) {
    if (IsOnGpu(step)) static_cast<const StepCall*>(step.call)->slot->Release();
  }
}

void ReleaseSteps(const OpenModel& open) {
  open.packs().ForEach(
      &Slot::kKind, [](const std::byte* slot) { reinterpret_cast<const Slot*>(slot)->Release(); });
}

Status InvokeOn(Device& copier, Interpreter& interpreter, const DeviceBuffers& buffers) {
  const StepCall* call = WholeModelOf(interpreter);
  if (call == nullptr) return InvokeThroughHost(copier, interpreter, buffers);
  const Model& model = interpreter.model();
  const auto place = [&](TensorId id) -> Place {
    const void* given = nullptr;
    for (size_t i = 0; i < buffers.inputs.size(); ++i)
      given = model.inputs()[i] == id ? buffers.inputs[i] : given;
    for (size_t i = 0; i < buffers.outputs.size(); ++i)
      given = model.outputs()[i] == id ? buffers.outputs[i] : given;
    if (given == nullptr) return {interpreter.mutable_tensor(id).data()};
    return {static_cast<std::byte*>(const_cast<void*>(given)), /*on_device=*/true};
  };
  return AtNode(call->Run(RunRequest{place, buffers.stream}), model, 0);
}

std::vector<Kernel> ListKernels(bool (*prepare)(PrepareContext& context)) {
  std::vector<Kernel> kernels;
  for (const Translator& translator : Translators()) {
    if (std::ranges::count(kernels, translator.family, &Kernel::family) == 0)
      kernels.push_back({translator.family, prepare});
  }
  return kernels;
}

}  // namespace octavo::cuda
