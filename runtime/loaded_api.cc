#include "runtime/loaded_api.h"

#include <algorithm>
#include <new>

namespace octavo {
namespace {

// The same on every processor, so that the converter can state an interpreter's exact need.
constexpr size_t kInterpreterHeaderBytes = 128;
static_assert(sizeof(LoadedInterpreter) <= kInterpreterHeaderBytes);

// One list of all the kernels together, in `storage`. Null asks only for its length.
template <typename T>
size_t Gather(const octavo_backend& backend, Span<T const> octavo_kernel::* list, T* storage) {
  size_t count = 0;
  for (const octavo_kernel* kernel :
       Span<const octavo_kernel* const>(backend.kernels, backend.count)) {
    for (const T item : kernel->*list) {
      if (storage != nullptr) storage[count] = item;
      ++count;
    }
  }
  return count;
}

}  // namespace

ModelHeader::ModelHeader(const octavo_backend& backend, Span<std::byte> memory)
    : operator_count(Gather<const Operator*>(backend, &octavo_kernel::operators, nullptr)),
      backend_count(Gather<const Backend*>(backend, &octavo_kernel::backends, nullptr)) {
  BumpAllocator allocator(memory);
  model = allocator.Allocate<LoadedModel>(1);
  operators = allocator.Allocate<const Operator*>(operator_count);
  backends = allocator.Allocate<const Backend*>(backend_count);
  bytes = static_cast<size_t>(AlignUp(allocator.used(), kArenaAlignment));
}

Status Load(const octavo_config& config, const ModelHeader& header, Model& model,
            PrepareOptions& options) {
  Gather(config.backend, &octavo_kernel::operators, header.operators);
  Gather(config.backend, &octavo_kernel::backends, header.backends);
  const Span<const octavo_kernel* const> kernels(config.backend.kernels, config.backend.count);
  options = {.backends = {header.backends, header.backend_count},
             .threads = config.threads,
             .keep_inputs =
                 AnyOf(kernels, [](const octavo_kernel* kernel) { return kernel->keep_inputs; })};
  return Model::Load({static_cast<const std::byte*>(config.data), config.bytes},
                     {header.operators, header.operator_count}, model);
}

Status CheckBuffer(const char* purpose, Span<const std::byte> memory, size_t need) {
  return CheckMemory(purpose, memory.data() == nullptr ? Span<std::byte>() : memory, need);
}

namespace {

const PreparedModel& PreparedOf(const octavo_model& model) {
  return static_cast<const LoadedModel&>(model).prepared;
}
Interpreter& InterpreterOf(const octavo_interpreter& interpreter) {
  return static_cast<LoadedInterpreter&>(const_cast<octavo_interpreter&>(interpreter)).interpreter;
}

// Not inlined, so that its lists leave the stack before the model is created.
[[gnu::noinline]] Status MeasureModel(const octavo_config& config, size_t& bytes) {
  if (const OpenCalls* open = OpenCallsOf(config))
    return open->measure(&config, open->with_memory, bytes);
  ModelHeader header(config.backend, {});
  HeaderLists lists;
  OCTAVO_TRY(lists.Lend(header));
  Model model;
  PrepareOptions options;
  OCTAVO_TRY(Load(config, header, model, options));
  OCTAVO_TRY(PreparedModel::Measure(model, options, bytes));
  bytes += header.bytes;
  return {};
}

Status CreateModel(const octavo_config& config, Span<std::byte> memory,
                   const octavo_model*& result) {
  if (const OpenCalls* open = OpenCallsOf(config)) return open->create(&config, memory, result);
  size_t need = 0;
  OCTAVO_TRY(MeasureModel(config, need));
  OCTAVO_TRY(CheckBuffer("the model", memory, need));
  const ModelHeader header(config.backend, memory);
  Model model;
  PrepareOptions options;
  OCTAVO_TRY(Load(config, header, model, options));
  auto* created = new (header.model) LoadedModel;
  OCTAVO_TRY(
      PreparedModel::Prepare(model, options, memory.subspan(header.bytes), created->prepared));
  result = created;
  return {};
}

size_t InterpreterBytes(const octavo_model& model) {
  return kInterpreterHeaderBytes + PreparedOf(model).interpreter_bytes();
}

Status CreateInterpreter(const octavo_model& model, Span<std::byte> memory,
                         const octavo_executor* executor, octavo_interpreter*& result) {
  if (executor != nullptr && executor->run == nullptr) {
    return InvalidArgument("the executor has no function");
  }
  OCTAVO_TRY(CheckBuffer("the interpreter", memory, InterpreterBytes(model)));
  auto* created = new (memory.data()) LoadedInterpreter;
  if (executor != nullptr) created->threads = *executor;
  Executor* threads = executor == nullptr ? nullptr : created;
  memory = memory.subspan(kInterpreterHeaderBytes);
  if (PreparedOf(model).is_outline()) {
    const auto& outlined = static_cast<const OutlinedModel&>(model);
    OCTAVO_TRY(outlined.start(outlined, memory, threads, *created));
  } else {
    OCTAVO_TRY(Interpreter::Create(PreparedOf(model), memory, threads, created->interpreter));
  }
  result = created;
  return {};
}

Span<const TensorId> IdsOf(const Model& model, Side side) {
  return side == Side::kInputs ? model.inputs() : model.outputs();
}
const char* RoleOf(Side side) { return side == Side::kInputs ? "input" : "output"; }

octavo_status Measure(const octavo_config& config, size_t& bytes, octavo_error* error) {
  return Report(MeasureModel(config, bytes), error);
}

octavo_status Create(const octavo_config& config, void* memory, size_t bytes,
                     const octavo_model*& model, octavo_error* error) {
  return Report(CreateModel(config, {static_cast<std::byte*>(memory), bytes}, model), error);
}

size_t Count(const octavo_model& model, Side side) {
  return IdsOf(PreparedOf(model).model(), side).size();
}

octavo_status Find(const octavo_model& owner, Side side, const char* name, size_t& index,
                   octavo_error* error) {
  const Model& model = PreparedOf(owner).model();
  const auto ids = IdsOf(model, side);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!SameName(model.tensor(ids[i]).name, name)) continue;
    index = i;
    return OCTAVO_OK;
  }
  return Report(InvalidArgument("the model has no {} named '{}'", RoleOf(side), name), error);
}

octavo_status Start(const octavo_model& model, void* memory, size_t bytes,
                    const octavo_executor* executor, octavo_interpreter*& interpreter,
                    octavo_error* error) {
  const Span<std::byte> buffer(static_cast<std::byte*>(memory), bytes);
  return Report(CreateInterpreter(model, buffer, executor, interpreter), error);
}

octavo_status Describe(const octavo_interpreter& owner, Side side, size_t index,
                       octavo_tensor& result, octavo_error* error) {
  const Interpreter& interpreter = InterpreterOf(owner);
  const auto ids = IdsOf(interpreter.model(), side);
  if (index >= ids.size()) {
    return Report(
        InvalidArgument("there is no {} {}: the model has {}", RoleOf(side), index, ids.size()),
        error);
  }
  const TensorView tensor = interpreter.model().tensor(ids[index]);
  result = {.name = tensor.name,
            .data = const_cast<std::byte*>(interpreter.tensor(tensor.id).data()),
            .bytes = tensor.bytes(),
            .type = static_cast<octavo_type>(tensor.type),
            .rank = tensor.shape.rank(),
            .shape = {},
            .scale = tensor.is_quantized() ? tensor.quantization.scale() : 0,
            .zero_point = tensor.zero_point()};
  std::copy(tensor.shape.begin(), tensor.shape.end(), result.shape);
  return OCTAVO_OK;
}

octavo_status Invoke(octavo_interpreter& owner, octavo_hook hook, void* context,
                     octavo_error* error) {
  Interpreter& interpreter = InterpreterOf(owner);
  if (hook == nullptr) return Report(interpreter.Invoke(), error);
  for (size_t i = 0; i < interpreter.steps().size(); ++i) {
    if (const octavo_status status = Report(interpreter.RunStep(i), error)) return status;
    const Step& step = interpreter.steps()[i];
    if (step.node_count == 0) continue;
    const int32_t node = step.first_node + step.node_count - 1;
    const auto outputs = interpreter.model().node(node).output_ids();
    const auto output = outputs.empty() ? Span<const std::byte>() : interpreter.tensor(outputs[0]);
    hook(context, node, output.data(), output.size());
  }
  return OCTAVO_OK;
}

void Reset(octavo_interpreter& interpreter) { InterpreterOf(interpreter).ResetState(); }

}  // namespace

constexpr ModelCalls kLoaderCalls{Measure, Create,   Count,  Find, InterpreterBytes,
                                  Start,   Describe, Invoke, Reset};

}  // namespace octavo
