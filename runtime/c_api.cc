#include "runtime/c_api.h"

#include <algorithm>
#include <cstring>

namespace octavo {
namespace {

static_assert(OCTAVO_ALIGNMENT == kArenaAlignment && OCTAVO_MAX_RANK == kMaxRank);
static_assert(OCTAVO_INVALID_ARGUMENT == static_cast<int>(StatusCode::kInvalidArgument));
static_assert(OCTAVO_FLOAT16 == static_cast<int>(DataType::kFloat16));

// The same on every processor, so that the converter can state an interpreter's exact need.
constexpr size_t kInterpreterHeaderBytes = 128;
static_assert(sizeof(octavo_interpreter) <= kInterpreterHeaderBytes);

// One list of all the kernels together, in `storage`. Null asks only for its length.
template <typename T>
size_t Gather(const octavo_backend& backend, std::span<T const> octavo_kernel::* list, T* storage) {
  size_t count = 0;
  for (const octavo_kernel* kernel : std::span(backend.kernels, backend.count)) {
    for (const T item : kernel->*list) {
      if (storage != nullptr) storage[count] = item;
      ++count;
    }
  }
  return count;
}

}  // namespace

ModelHeader::ModelHeader(const octavo_backend& backend, std::span<std::byte> memory)
    : operator_count(Gather<const Operator*>(backend, &octavo_kernel::operators, nullptr)),
      backend_count(Gather<const Backend*>(backend, &octavo_kernel::backends, nullptr)) {
  BumpAllocator allocator(memory);
  model = allocator.Allocate<octavo_model>(1);
  operators = allocator.Allocate<const Operator*>(operator_count);
  backends = allocator.Allocate<const Backend*>(backend_count);
  bytes = static_cast<size_t>(AlignUp(allocator.used(), kArenaAlignment));
}

Status Load(const octavo_config& config, const ModelHeader& header, Model& model,
            PrepareOptions& options) {
  Gather(config.backend, &octavo_kernel::operators, header.operators);
  Gather(config.backend, &octavo_kernel::backends, header.backends);
  const std::span kernels(config.backend.kernels, config.backend.count);
  options = {.backends = {header.backends, header.backend_count},
             .threads = config.threads,
             .keep_inputs = std::ranges::any_of(kernels, &octavo_kernel::keep_inputs)};
  return Model::Load({static_cast<const std::byte*>(config.data), config.bytes},
                     {header.operators, header.operator_count}, model);
}

Status CheckConfig(const octavo_config* config) {
  if (config == nullptr || config->data == nullptr) return InvalidArgument("the model is null");
  if (config->backend.kernels != nullptr) return {};
  return InvalidArgument("the configuration has no back end");
}

Status CheckBuffer(const char* purpose, std::span<const std::byte> memory, size_t need) {
  return CheckMemory(purpose, memory.data() == nullptr ? std::span<std::byte>() : memory, need);
}

namespace {

// Not inlined, so that its lists leave the stack before the model is created.
[[gnu::noinline]] Status MeasureModel(const octavo_config* config, size_t& bytes) {
  OCTAVO_TRY(CheckConfig(config));
  if (const OpenCalls* open = OpenCallsOf(*config))
    return open->measure(config, open->with_memory, bytes);
  ModelHeader header(config->backend, {});
  HeaderLists lists;
  OCTAVO_TRY(lists.Lend(header));
  Model model;
  PrepareOptions options;
  OCTAVO_TRY(Load(*config, header, model, options));
  OCTAVO_TRY(PreparedModel::Measure(model, options, bytes));
  bytes += header.bytes;
  return {};
}

Status CreateModel(const octavo_config* config, std::span<std::byte> memory,
                   const octavo_model*& result) {
  OCTAVO_TRY(CheckConfig(config));
  if (const OpenCalls* open = OpenCallsOf(*config)) return open->create(config, memory, result);
  size_t need = 0;
  OCTAVO_TRY(MeasureModel(config, need));
  OCTAVO_TRY(CheckBuffer("the model", memory, need));
  const ModelHeader header(config->backend, memory);
  Model model;
  PrepareOptions options;
  OCTAVO_TRY(Load(*config, header, model, options));
  auto* created = new (header.model) octavo_model;
  OCTAVO_TRY(
      PreparedModel::Prepare(model, options, memory.subspan(header.bytes), created->prepared));
  result = created;
  return {};
}

Status CreateInterpreter(const octavo_model* model, std::span<std::byte> memory,
                         const octavo_executor* executor, octavo_interpreter*& result) {
  if (model == nullptr) return InvalidArgument("the model is null");
  if (executor != nullptr && executor->run == nullptr) {
    return InvalidArgument("the executor has no function");
  }
  OCTAVO_TRY(CheckBuffer("the interpreter", memory, octavo_interpreter_bytes(model)));
  auto* created = new (memory.data()) octavo_interpreter;
  if (executor != nullptr) created->threads = *executor;
  Executor* threads = executor == nullptr ? nullptr : created;
  memory = memory.subspan(kInterpreterHeaderBytes);
  if (model->prepared.is_outline()) {
    const auto& outlined = static_cast<const OutlinedModel&>(*model);
    OCTAVO_TRY(outlined.start(outlined, memory, threads, *created));
  } else {
    OCTAVO_TRY(Interpreter::Create(model->prepared, memory, threads, created->interpreter));
  }
  result = created;
  return {};
}

// Inputs or outputs.
struct Side {
  const char* role;
  std::span<const TensorId> (Model::*ids)() const;
};
constexpr Side kInputs{"input", &Model::inputs};
constexpr Side kOutputs{"output", &Model::outputs};

Status Find(const octavo_model* owner, const Side& side, const char* name, size_t* index) {
  if (owner == nullptr || name == nullptr || index == nullptr) {
    return InvalidArgument("an argument is null");
  }
  const Model& model = owner->prepared.model();
  const auto ids = (model.*side.ids)();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!SameName(model.tensor(ids[i]).name, name)) continue;
    *index = i;
    return {};
  }
  return InvalidArgument("the model has no {} named '{}'", side.role, name);
}

Status Describe(const octavo_interpreter* owner, const Side& side, size_t index,
                octavo_tensor* result) {
  if (owner == nullptr || result == nullptr) return InvalidArgument("an argument is null");
  const Model& model = owner->interpreter.model();
  const auto ids = (model.*side.ids)();
  if (index >= ids.size()) {
    return InvalidArgument("there is no {} {}: the model has {}", side.role, index, ids.size());
  }
  const TensorView tensor = model.tensor(ids[index]);
  *result = {.name = tensor.name,
             .data = const_cast<std::byte*>(owner->interpreter.tensor(tensor.id).data()),
             .bytes = tensor.bytes(),
             .type = static_cast<octavo_type>(tensor.type),
             .rank = tensor.shape.rank(),
             .shape = {},
             .scale = tensor.is_quantized() ? tensor.quantization.scale() : 0,
             .zero_point = tensor.zero_point()};
  std::ranges::copy(tensor.shape, result->shape);
  return {};
}

}  // namespace

octavo_status Report(const Status& status, octavo_error* error) {
  const auto code = static_cast<octavo_status>(status.code());
  if (!status.ok() && error != nullptr) {
    static_assert(sizeof(Status) <= sizeof(error->message));
    error->status = code;
    std::memcpy(error->message, status.message(), std::strlen(status.message()) + 1);
  }
  return code;
}

}  // namespace octavo

using octavo::InvalidArgument;
using octavo::Report;

const char* octavo_version() { return OCTAVO_VERSION; }

octavo_status octavo_model_bytes(const octavo_config* config, size_t* bytes, octavo_error* error) {
  if (bytes == nullptr) return Report(InvalidArgument("an argument is null"), error);
  return Report(octavo::MeasureModel(config, *bytes), error);
}

octavo_status octavo_model_create(const octavo_config* config, void* memory, size_t bytes,
                                  const octavo_model** model, octavo_error* error) {
  if (model == nullptr) return Report(InvalidArgument("an argument is null"), error);
  return Report(octavo::CreateModel(config, {static_cast<std::byte*>(memory), bytes}, *model),
                error);
}

size_t octavo_input_count(const octavo_model* model) {
  return model->prepared.model().inputs().size();
}

size_t octavo_output_count(const octavo_model* model) {
  return model->prepared.model().outputs().size();
}

octavo_status octavo_find_input(const octavo_model* model, const char* name, size_t* index,
                                octavo_error* error) {
  return Report(octavo::Find(model, octavo::kInputs, name, index), error);
}

octavo_status octavo_find_output(const octavo_model* model, const char* name, size_t* index,
                                 octavo_error* error) {
  return Report(octavo::Find(model, octavo::kOutputs, name, index), error);
}

size_t octavo_interpreter_bytes(const octavo_model* model) {
  return octavo::kInterpreterHeaderBytes + model->prepared.interpreter_bytes();
}

octavo_status octavo_interpreter_create(const octavo_model* model, void* memory, size_t bytes,
                                        const octavo_executor* executor,
                                        octavo_interpreter** interpreter, octavo_error* error) {
  if (interpreter == nullptr) return Report(InvalidArgument("an argument is null"), error);
  const std::span buffer(static_cast<std::byte*>(memory), bytes);
  return Report(octavo::CreateInterpreter(model, buffer, executor, *interpreter), error);
}

octavo_status octavo_input(octavo_interpreter* interpreter, size_t index, octavo_tensor* tensor,
                           octavo_error* error) {
  return Report(octavo::Describe(interpreter, octavo::kInputs, index, tensor), error);
}

octavo_status octavo_output(const octavo_interpreter* interpreter, size_t index,
                            octavo_tensor* tensor, octavo_error* error) {
  return Report(octavo::Describe(interpreter, octavo::kOutputs, index, tensor), error);
}

octavo_status octavo_invoke(octavo_interpreter* interpreter, octavo_error* error) {
  if (interpreter == nullptr) return Report(InvalidArgument("the interpreter is null"), error);
  return Report(interpreter->interpreter.Invoke(), error);
}

void octavo_reset(octavo_interpreter* interpreter) { interpreter->interpreter.ResetState(); }
