// What the files behind the C interface share.

#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "runtime/backend.h"
#include "runtime/include/octavo/octavo.h"
#include "runtime/interpreter.h"
#include "runtime/prepared_model.h"

namespace octavo {

class Binding;

// The code for open shapes is reached only through these, so that other firmware links none of it.
struct OpenCalls {
  using Use = Status (*)(void* context, std::span<std::byte> memory);
  // Lends `use` aligned memory.
  using WithMemory = Status (*)(uint64_t bytes, Use use, void* context);

  Status (*measure)(const octavo_config* config, WithMemory with_memory, size_t& bytes);
  Status (*create)(const octavo_config* config, std::span<std::byte> memory,
                   const octavo_model*& result);
  WithMemory with_memory;  // Null without a heap.
};

}  // namespace octavo

// These two lie at the start of their caller's memory.

struct octavo_interpreter final : octavo::Executor {
  void Run(int count, Task task, const void* context) override {
    threads.run(threads.pool, count, task, context);
  }

  octavo_executor threads = {};
  octavo::Interpreter interpreter;
  octavo::Binding* binding = nullptr;
};

struct octavo_model {
  octavo::PreparedModel prepared;
};
static_assert(sizeof(octavo_model) <= 72, "released headers leave it no more room");

namespace octavo {

// A model whose extents can change. Its `prepared` is only an outline.
struct OutlinedModel : octavo_model {
  Status (*start)(const OutlinedModel& model, std::span<std::byte> memory, Executor* executor,
                  octavo_interpreter& interpreter);
};

}  // namespace octavo

// Some operators and the back ends that run them. A model gets all that its list of these has.
struct octavo_kernel {
  octavo::OperatorList operators;
  std::span<const octavo::Backend* const> backends;
  // True of the hosted back ends. A header's kernels reuse the inputs' memory, to fit its arena.
  bool keep_inputs = false;
  const octavo::OpenCalls* open = nullptr;  // Only the first of a list counts.
};

namespace octavo {

// Copies a failure into `error`, which may be null.
octavo_status Report(const Status& status, octavo_error* error);

Status CheckConfig(const octavo_config* config);
Status CheckBuffer(const char* purpose, std::span<const std::byte> memory, size_t need);

inline const OpenCalls* OpenCallsOf(const octavo_config& config) {
  return !kBuildsOpenShapes || config.backend.count == 0 ? nullptr
                                                         : config.backend.kernels[0]->open;
}

// The part of a model's memory before that of its PreparedModel. The pointers are null if the
// memory is too small.
struct ModelHeader {
  ModelHeader(const octavo_backend& backend, std::span<std::byte> memory);

  size_t operator_count;
  size_t backend_count;
  octavo_model* model;
  const Operator** operators;
  const Backend** backends;
  size_t bytes;
};

// Gives the lists of a header that has no memory a place on the stack.
class HeaderLists {
 public:
  Status Lend(ModelHeader& header) {
    if (std::max(header.operator_count, header.backend_count) > kMaxLength)
      return InvalidArgument("the back end lists more than {} kernels", kMaxLength);
    header.operators = operators_.data();
    header.backends = backends_.data();
    return {};
  }

 private:
  static constexpr size_t kMaxLength = 128;

  std::array<const Operator*, kMaxLength> operators_;
  std::array<const Backend*, kMaxLength> backends_;
};

// Fills in the header's lists, which `model` and `options` then refer to.
Status Load(const octavo_config& config, const ModelHeader& header, Model& model,
            PrepareOptions& options);

}  // namespace octavo
