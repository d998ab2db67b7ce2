#include "hosted/hosted_interpreter.h"

#include <algorithm>
#include <bit>
#include <string>

#include "hosted/backends.h"
#include "hosted/heap.h"
#include "kernels/cuda/backend.h"
#include "runtime/arithmetic.h"
#include "runtime/open/binding.h"
#include "runtime/open/decoder.h"

namespace octavo {

Status ResolveBackend(std::string_view name, PrepareOptions& options) {
  const BackendChoice* choice = FindBackend(name);
  if (choice == nullptr) {
    std::string names = "auto";
    for (const char* known : BackendNames()) names += std::string(", ") + known;
    return InvalidArgument("unknown back end '{}'; choose from {}", std::string(name).c_str(),
                           names.c_str());
  }
  if (choice->unavailable != nullptr)
    return Unsupported("back end '{}' is unavailable: {}", choice->name, choice->unavailable);
  options.backends = choice->chain;
  return {};
}

// Either `fixed` is in use, or the other two.
struct HostedInterpreter::Plan {
  AlignedBuffer model_memory;
  AlignedBuffer interpreter_memory;
  PreparedModel fixed;
  std::unique_ptr<OpenModel> open;
  Binding binding;
  std::shared_ptr<cuda::Pins> pins;  // After the memory, so that it goes first.

  std::span<std::byte> AllocateInterpreter(const Model& model, size_t bytes, bool on_gpu) {
    const size_t margin = on_gpu ? cuda::kPinMargin : 0;
    interpreter_memory = AlignedBuffer(bytes + 2 * margin);
    // Each head fills only the start of its part of a decoder's cache, and one huge page would take
    // in the unused rest of many.
    if (ContextOf(model) > 0) AvoidHugePages(interpreter_memory.span());
    return interpreter_memory.span().subspan(margin, bytes);
  }

  ~Plan() { open ? cuda::Release(*open) : cuda::Release(fixed); }
};

HostedInterpreter::HostedInterpreter() = default;
HostedInterpreter::~HostedInterpreter() = default;

Status HostedInterpreter::Create(const Model& model, const PrepareOptions& options,
                                 const HostedOptions& hosted) {
  if (options.threads < 1 || options.threads > kMaxThreads) {
    return InvalidArgument("the thread count is {}, expected 1 to {}", options.threads,
                           kMaxThreads);
  }
  OCTAVO_TRY(OpenShapes::Load(model, shapes_));
  model_ = stored_ = model;
  backends_.assign(options.backends.begin(), options.backends.end());
  options_ = options;
  options_.backends = backends_;
  follow_data_ = hosted.follow_data;
  for (int i = 0; i < shapes_.axis_count(); ++i) extents_.push_back(shapes_.axis(i).extent);
  if (options.threads > 1) pool_ = std::make_unique<ThreadPool>(options.threads);
  OCTAVO_TRY(hosted.reserve || (follow_data_ && DependsOnData(model)) ? Grow(extents_)
                                                                      : PlanFixed());
  PinTensors();
  return {};
}

bool HostedInterpreter::is_on_gpu() const {
  return !backends_.empty() && cuda::IsGpu(*backends_[0]);
}

void HostedInterpreter::PinTensors() {
  if (is_on_gpu()) cuda::PinTensors(*backends_[0], interpreter_, plan_->pins);
}

Status HostedInterpreter::PlanFixed() {
  plan_ = std::make_unique<Plan>();
  size_t bytes = 0;
  OCTAVO_TRY(PreparedModel::Measure(stored_, options_, bytes));
  plan_->model_memory = AlignedBuffer(bytes);
  OCTAVO_TRY(PreparedModel::Prepare(stored_, options_, plan_->model_memory.span(), plan_->fixed));
  const auto memory =
      plan_->AllocateInterpreter(stored_, plan_->fixed.interpreter_bytes(), is_on_gpu());
  return Interpreter::Create(plan_->fixed, memory, pool_.get(), interpreter_);
}

Status HostedInterpreter::PlanOpen(std::span<const int32_t> bounds,
                                   std::span<const int32_t> extents) {
  auto plan = std::make_unique<Plan>();
  plan->open = std::make_unique<OpenModel>();
  const OpenOptions options{.prepare = options_, .bounds = bounds, .follow_data = follow_data_};
  OpenModel::Need need;
  while (!need.exact || need.bytes > plan->model_memory.size()) {
    plan->model_memory = AlignedBuffer(need.bytes);
    OCTAVO_TRY(plan->open->Prepare(stored_, options, plan->model_memory.span(), need));
  }
  const auto memory = plan->AllocateInterpreter(stored_, plan->open->binding_bytes(), is_on_gpu());
  Interpreter interpreter;
  OCTAVO_TRY(plan->binding.Create(*plan->open, memory, pool_.get(), interpreter));
  OCTAVO_TRY(plan->binding.Resize(extents));
  if (plan_) OCTAVO_TRY(CopyState(interpreter_, interpreter));
  interpreter_ = interpreter;
  model_ = interpreter.model();
  plan_ = std::move(plan);
  return {};
}

// Doubling makes that rare. But the model may not take the doubled extents, and then not even the
// largest of each axis so far.
Status HostedInterpreter::Grow(std::span<const int32_t> extents) {
  std::vector<int32_t> largest(extents.begin(), extents.end());
  std::vector<int32_t> roomy;
  for (int i = 0; i < shapes_.axis_count(); ++i) {
    if (plan_ && plan_->open) largest[i] = std::max(largest[i], plan_->open->bounds()[i]);
    const int32_t doubled = SaturateToInt32(std::bit_ceil(static_cast<uint32_t>(largest[i])));
    roomy.push_back(shapes_.axis(i).bound > 0 ? shapes_.axis(i).bound : doubled);
  }
  if (PlanOpen(roomy, extents).ok() || (largest != roomy && PlanOpen(largest, extents).ok()))
    return {};
  return PlanOpen(extents, extents);
}

Status HostedInterpreter::Resize(std::span<const int32_t> extents) {
  if (std::ranges::equal(extents, extents_)) return {};
  bool fits = plan_->open != nullptr;
  for (int i = 0; i < shapes_.axis_count(); ++i) {
    OCTAVO_TRY(CheckExtent(shapes_.axis(i), extents[i], shapes_.axis(i).bound));
    fits = fits && extents[i] <= plan_->open->bounds()[i];
  }
  OCTAVO_TRY(fits ? plan_->binding.Resize(extents) : Grow(extents));
  std::ranges::copy(extents, extents_.begin());
  PinTensors();
  return {};
}

const PreparedModel& HostedInterpreter::prepared() const {
  return plan_->open ? plan_->binding.prepared() : plan_->fixed;
}

const OpenModel* HostedInterpreter::open_model() const { return plan_->open.get(); }

size_t HostedInterpreter::memory_bytes() const {
  return plan_->model_memory.size() + plan_->interpreter_memory.size();
}

}  // namespace octavo
