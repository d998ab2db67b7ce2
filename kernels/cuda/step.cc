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

bool HasQuantizedActivation(const NodeView& node) {
  const auto is_one = [](const TensorView& tensor) {
    return !tensor.is_constant() && (tensor.is_quantized() || tensor.quantization.per_row());
  };
  return is_one(node.input(0)) || (node.output_count() > 0 && is_one(node.output(0))) ||
         &node.op() == &ops::kFakeQuant;
}

// All the shapes and integer attributes of the first `count` nodes. Lowered ones follow from those.
Span<const int32_t> SignatureOf(PrepareContext& context, int count) {
  if (!context.is_bound_again()) return {};
  const auto for_each_list = [&](const auto& visit) {
    for (int distance = 0; distance < count; ++distance) {
      const ModelNode node = context.follower(distance);
      for (int i = 0; i < node.input_count(); ++i) visit(node.input(i).shape);
      for (int i = 0; i < node.output_count(); ++i) visit(node.output(i).shape);
      for (const AttributeSpec& spec : node.op().family->attributes) {
        if (spec.role != AttributeRole::kLowered) visit(node.attribute(spec).ints);
      }
    }
  };
  size_t size = 0;
  for_each_list([&](const auto& list) { size += list.end() - list.begin(); });
  auto* words = context.Allocate<int32_t>(size);
  if (words == nullptr) return {};
  int32_t* next = words;
  for_each_list([&](const auto& list) { next = std::copy(list.begin(), list.end(), next); });
  return {words, size};
}

}  // namespace

bool IsOnGpu(const Step& step) {
  return step.backend != nullptr && step.backend->name == std::string_view(kBackendName);
}

bool PrepareStep(PrepareContext& context, OpenDevice open, Runs runs) {
  if (!context.CanPack(Slot::kKey)) return false;
  int count = 0;
  bool worthwhile = runs == Runs::kAll;
  while (count <= context.followers() && TranslatorOf(context.follower(count)) != nullptr)
    worthwhile |= HasQuantizedActivation(context.follower(count++));
  if (count == 0 || !worthwhile) return false;
  context.FuseFollowers(count - 1);
  const Slot* slot = context.Pack<Slot>(Slot::kKey, 1, [](Slot* to) { new (to) Slot; });
  return context.Bind(StepCall{
      open, {context.model(), context.node_index(), count, SignatureOf(context, count)}, slot});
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

Status RunStep(const Step& step, const RunRequest& request) {
  return static_cast<const StepCall*>(step.call)->Run(request);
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
