#include "runtime/c_api.h"

namespace octavo {
namespace {

static_assert(OCTAVO_ALIGNMENT == kArenaAlignment && OCTAVO_MAX_RANK == kMaxRank);
static_assert(OCTAVO_INVALID_ARGUMENT == static_cast<int>(StatusCode::kInvalidArgument));
static_assert(OCTAVO_FLOAT16 == static_cast<int>(DataType::kFloat16));
static_assert(sizeof(Status) <= sizeof(octavo_error::message));

octavo_status Null(octavo_error* error, const char* message = "an argument is null") {
  return Refuse(OCTAVO_INVALID_ARGUMENT, message, error);
}

octavo_status Find(const octavo_model* model, Side side, const char* name, size_t* index,
                   octavo_error* error) {
  if (model == nullptr || name == nullptr || index == nullptr) return Null(error);
  return model->calls->find(*model, side, name, *index, error);
}

octavo_status Describe(const octavo_interpreter* interpreter, Side side, size_t index,
                       octavo_tensor* tensor, octavo_error* error) {
  if (interpreter == nullptr || tensor == nullptr) return Null(error);
  return interpreter->calls->describe(*interpreter, side, index, *tensor, error);
}

}  // namespace

[[gnu::noinline]] octavo_status Refuse(octavo_status status, const char* message,
                                       octavo_error* error) {
  if (error == nullptr) return status;
  error->status = status;
  for (char* to = error->message; (*to = *message) != 0; ++to) ++message;
  return status;
}

octavo_status CheckConfig(const octavo_config* config, octavo_error* error) {
  if (config == nullptr || config->data == nullptr) return Null(error, "the model is null");
  if (config->backend.kernels != nullptr && config->backend.count > 0) return OCTAVO_OK;
  return Null(error, "the configuration has no back end");
}

}  // namespace octavo

using octavo::Null;
using octavo::Side;

const char* octavo_version() { return OCTAVO_VERSION; }

octavo_status octavo_model_bytes(const octavo_config* config, size_t* bytes, octavo_error* error) {
  if (bytes == nullptr) return Null(error);
  if (const octavo_status status = octavo::CheckConfig(config, error)) return status;
  return config->backend.kernels[0]->calls->measure(*config, *bytes, error);
}

octavo_status octavo_model_create(const octavo_config* config, void* memory, size_t bytes,
                                  const octavo_model** model, octavo_error* error) {
  if (model == nullptr) return Null(error);
  if (const octavo_status status = octavo::CheckConfig(config, error)) return status;
  return config->backend.kernels[0]->calls->create(*config, memory, bytes, *model, error);
}

size_t octavo_input_count(const octavo_model* model) {
  return model->calls->count(*model, Side::kInputs);
}

size_t octavo_output_count(const octavo_model* model) {
  return model->calls->count(*model, Side::kOutputs);
}

octavo_status octavo_find_input(const octavo_model* model, const char* name, size_t* index,
                                octavo_error* error) {
  return octavo::Find(model, Side::kInputs, name, index, error);
}

octavo_status octavo_find_output(const octavo_model* model, const char* name, size_t* index,
                                 octavo_error* error) {
  return octavo::Find(model, Side::kOutputs, name, index, error);
}

size_t octavo_interpreter_bytes(const octavo_model* model) {
  return model->calls->interpreter_bytes(*model);
}

octavo_status octavo_interpreter_create(const octavo_model* model, void* memory, size_t bytes,
                                        const octavo_executor* executor,
                                        octavo_interpreter** interpreter, octavo_error* error) {
  if (interpreter == nullptr) return Null(error);
  if (model == nullptr) return Null(error, "the model is null");
  return model->calls->start(*model, memory, bytes, executor, *interpreter, error);
}

octavo_status octavo_input(octavo_interpreter* interpreter, size_t index, octavo_tensor* tensor,
                           octavo_error* error) {
  return octavo::Describe(interpreter, Side::kInputs, index, tensor, error);
}

octavo_status octavo_output(const octavo_interpreter* interpreter, size_t index,
                            octavo_tensor* tensor, octavo_error* error) {
  return octavo::Describe(interpreter, Side::kOutputs, index, tensor, error);
}

octavo_status octavo_invoke(octavo_interpreter* interpreter, octavo_error* error) {
  return octavo_invoke_with_hook(interpreter, nullptr, nullptr, error);
}

octavo_status octavo_invoke_with_hook(octavo_interpreter* interpreter, octavo_hook hook,
                                      void* context, octavo_error* error) {
  if (interpreter == nullptr) return Null(error, "the interpreter is null");
  return interpreter->calls->invoke(*interpreter, hook, context, error);
}

void octavo_reset(octavo_interpreter* interpreter) { interpreter->calls->reset(*interpreter); }
