// Runs each job in jobs.bin through the C interface, and appends the outputs to results.bin.
//
// A job is these words, then the data, then its samples:
//
//   is a plan, bytes of data, bytes of arena, samples, kernels, each kernel's index in its list

#include "kernels/cpu/small/linkable.h"
#include "runtime/plan/format.h"
#include "tests/embedding/board/sigmoids.h"

extern "C" {
#include "examples/firmware/board.h"
}

namespace octavo::testing {
namespace {

alignas(OCTAVO_ALIGNMENT) std::byte data[1 << 20];
alignas(OCTAVO_ALIGNMENT) std::byte memory[1 << 17];
alignas(OCTAVO_ALIGNMENT) std::byte arena[1 << 21];
octavo_error error;

void Require(bool holds, const char* message = error.message) {
  if (holds) return;
  board_print(message);
  board_exit(false);
}

// False at the end of the file.
bool RunJob(int jobs, int results) {
  uint32_t words[5];
  if (board_read(jobs, words, sizeof(words)) == 0) return false;
  const auto [is_plan, data_bytes, arena_bytes, samples, count] = words;
  const octavo_kernel* kernels[129];
  Require(count < 129 && data_bytes <= sizeof(data) && arena_bytes <= sizeof(arena), "too large");
  for (uint32_t i = 0; i < count; ++i) {
    uint32_t index = 0;
    board_read(jobs, &index, sizeof(index));
    kernels[i] = is_plan == 0 ? LinkableKernels()[index].kernel
                              : (i == 0 ? &OCTAVO_PLAN_FORMAT : PlanKernels()[index].kernel);
  }
  kernels[count] = reinterpret_cast<const octavo_kernel*>(data);
  board_read(jobs, data, data_bytes);

  const octavo_config config{data, data_bytes, {kernels, count}, 1};
  const octavo_model* model = nullptr;
  octavo_interpreter* interpreter = nullptr;
  Require(octavo_model_create(&config, memory, sizeof(memory), &model, &error) == OCTAVO_OK);
  Require(octavo_interpreter_bytes(model) == arena_bytes, "the arena is not the host's");
  Require(octavo_interpreter_create(model, arena, arena_bytes, nullptr, &interpreter, &error) == 0);
  for (uint32_t sample = 0; sample < samples; ++sample) {
    octavo_tensor tensor;
    for (size_t i = 0; octavo_input(interpreter, i, &tensor, nullptr) == OCTAVO_OK; ++i)
      board_read(jobs, tensor.data, tensor.bytes);
    Require(octavo_invoke(interpreter, &error) == OCTAVO_OK);
    for (size_t i = 0; octavo_output(interpreter, i, &tensor, nullptr) == OCTAVO_OK; ++i)
      board_write(results, tensor.data, tensor.bytes);
  }
  return true;
}

}  // namespace
}  // namespace octavo::testing

int main() {
  using octavo::testing::Require;
  Require(octavo::testing::SigmoidsAreExact(), "a sigmoid is wrong");
  const int jobs = board_open("jobs.bin", false);
  const int results = board_open("results.bin", true);
  Require(jobs >= 0 && results >= 0, "cannot open the files");
  while (octavo::testing::RunJob(jobs, results)) {
  }
}
