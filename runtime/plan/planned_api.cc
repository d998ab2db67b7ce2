// The C interface for a plan. It uses no Status, so that firmware links no formatting of messages.

#include <new>

#include "runtime/plan/format.h"

namespace octavo::plan {
namespace {

struct PlannedModel : octavo_model {
  template <typename T>
  const T* At(uint32_t position) const {
    return reinterpret_cast<const T*>(plan + position);
  }
  const Header& header() const { return *At<Header>(0); }
  List ports(Side side) const { return header().ports[static_cast<int>(side)]; }

  const std::byte* plan;
  const octavo_kernel* const* kernels;
};

struct PlannedInterpreter : octavo_interpreter {
  CallMemory memory() const {
    auto* arena = reinterpret_cast<std::byte*>(const_cast<PlannedInterpreter*>(this));
    arena += kInterpreterBytes;
    return {arena, model->At<uint32_t>(model->header().offsets),
            arena + model->header().scratch_offset, reinterpret_cast<uintptr_t>(model->plan)};
  }

  const PlannedModel* model;
};

static_assert(sizeof(PlannedModel) <= kModelBytes);
static_assert(sizeof(PlannedInterpreter) <= kInterpreterBytes);

const PlannedModel& Of(const octavo_model& model) {
  return static_cast<const PlannedModel&>(model);
}
const PlannedInterpreter& Of(const octavo_interpreter& interpreter) {
  return static_cast<const PlannedInterpreter&>(interpreter);
}

octavo_status CheckBuffer(const void* memory, size_t bytes, size_t need, octavo_error* error) {
  if (reinterpret_cast<uintptr_t>(memory) % OCTAVO_ALIGNMENT != 0)
    return Refuse(OCTAVO_INVALID_ARGUMENT, "the memory must be OCTAVO_ALIGNED", error);
  if (memory != nullptr && bytes >= need) return OCTAVO_OK;
  return Refuse(OCTAVO_OUT_OF_MEMORY, "the memory is smaller than the header asks for", error);
}

octavo_status Measure(const octavo_config& /*config*/, size_t& bytes, octavo_error* /*error*/) {
  bytes = kModelBytes;
  return OCTAVO_OK;
}

octavo_status Create(const octavo_config& config, void* memory, size_t bytes,
                     const octavo_model*& model, octavo_error* error) {
  if (const octavo_status status = CheckBuffer(memory, bytes, kModelBytes, error)) return status;
  // A field update would otherwise have its bytes run as calls.
  if (config.data != config.backend.kernels[config.backend.count])
    return Refuse(OCTAVO_UNSUPPORTED, "a header made with --target runs no other model", error);
  if ((static_cast<const Header*>(config.data)->types & ~kBuiltTypes) != 0)
    return Refuse(OCTAVO_UNSUPPORTED, "OCTAVO_TYPES lacks a type of this model", error);
  model = new (memory) PlannedModel{{OCTAVO_PLAN_FORMAT.calls},
                                    static_cast<const std::byte*>(config.data),
                                    config.backend.kernels};
  return OCTAVO_OK;
}

size_t Count(const octavo_model& model, Side side) { return Of(model).ports(side).count; }

octavo_status Find(const octavo_model& owner, Side side, const char* name, size_t& index,
                   octavo_error* error) {
  const PlannedModel& model = Of(owner);
  for (size_t i = 0; i < model.ports(side).count; ++i) {
    if (!SameName(model.At<char>(model.At<Port>(model.ports(side).position)[i].name), name))
      continue;
    index = i;
    return OCTAVO_OK;
  }
  return Refuse(OCTAVO_INVALID_ARGUMENT, "no input or output has that name", error);
}

size_t InterpreterBytes(const octavo_model& model) {
  return kInterpreterBytes + Of(model).header().arena_bytes;
}

void Reset(octavo_interpreter& interpreter) {
  const PlannedModel& model = *Of(interpreter).model;
  const State* states = model.At<State>(model.header().states.position);
  for (uint32_t i = 0; i < model.header().states.count; ++i) {
    const auto& [offset, bytes, initial] = states[i];
    std::byte* values = Of(interpreter).memory().arena + offset;
    for (uint32_t at = 0, from = 0; at < bytes; ++at) {
      values[at] = model.At<std::byte>(initial.position)[from];
      if (++from == initial.count) from = 0;
    }
  }
}

octavo_status Start(const octavo_model& model, void* memory, size_t bytes,
                    const octavo_executor* /*executor*/, octavo_interpreter*& interpreter,
                    octavo_error* error) {
  if (const octavo_status status = CheckBuffer(memory, bytes, InterpreterBytes(model), error))
    return status;
  interpreter = new (memory) PlannedInterpreter{{model.calls}, &Of(model)};
  Reset(*interpreter);
  return OCTAVO_OK;
}

octavo_status Describe(const octavo_interpreter& interpreter, Side side, size_t index,
                       octavo_tensor& tensor, octavo_error* error) {
  const PlannedModel& model = *Of(interpreter).model;
  if (index >= model.ports(side).count)
    return Refuse(OCTAVO_INVALID_ARGUMENT, "no input or output has that index", error);
  const Port& port = model.At<Port>(model.ports(side).position)[index];
  tensor.name = model.At<char>(port.name);
  tensor.data = const_cast<std::byte*>(Of(interpreter).memory().Read<std::byte>(port.data));
  tensor.bytes = port.bytes;
  tensor.type = port.type;
  tensor.rank = static_cast<int32_t>(port.shape.count);
  for (uint32_t axis = 0; axis < OCTAVO_MAX_RANK; ++axis)
    tensor.shape[axis] = axis < port.shape.count ? model.At<int32_t>(port.shape.position)[axis] : 0;
  tensor.scale = port.scale;
  tensor.zero_point = port.zero_point;
  return OCTAVO_OK;
}

octavo_status Invoke(octavo_interpreter& interpreter, octavo_hook hook, void* context,
                     octavo_error* error) {
  const PlannedModel& model = *Of(interpreter).model;
  const CallMemory memory = Of(interpreter).memory();
  const Step* step = model.At<Step>(model.header().steps.position);
  for (const Step* end = step + model.header().steps.count; step != end; ++step) {
    const auto run = model.kernels[step->kernel]->run;
    if (const octavo_status status = run(model.plan + step->call, memory, error)) return status;
    if (hook != nullptr && step->node != Step::kNoNode)
      hook(context, step->node, memory.arena + step->result_offset, step->result_bytes);
  }
  return OCTAVO_OK;
}

octavo_status RunNothing(const void* /*call*/, const CallMemory& /*memory*/,
                         octavo_error* /*error*/) {
  return OCTAVO_OK;
}

constexpr ModelCalls kCalls{Measure, Create,   Count,  Find, InterpreterBytes,
                            Start,   Describe, Invoke, Reset};

}  // namespace
}  // namespace octavo::plan

extern "C" OCTAVO_CONSTINIT const octavo_kernel OCTAVO_PLAN_FORMAT{&octavo::plan::kCalls,
                                                                   octavo::plan::RunNothing};
