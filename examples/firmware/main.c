/* Runs model.h on each sample in input.bin, and writes the results to output.bin. A sample is the
 * bytes of every input in turn. State carries over from one sample to the next. */

#include <octavo/octavo.h>

#include "board.h"
#include "model.h"

OCTAVO_ALIGNED static unsigned char memory[MODEL_MEMORY_BYTES];
OCTAVO_ALIGNED static unsigned char arena[MODEL_ARENA_BYTES];

static _Noreturn void fail(const char* message) {
  board_print("error: ");
  board_print(message);
  board_print("\n");
  board_exit(false);
}

/* False at the end of the file. It is not inlined, so that its tensor leaves the stack. */
__attribute__((noinline)) static bool read_sample(int file, const octavo_model* model,
                                                  octavo_interpreter* interpreter) {
  for (size_t i = 0; i < octavo_input_count(model); ++i) {
    octavo_tensor input;
    octavo_input(interpreter, i, &input, NULL);
    const size_t bytes = board_read(file, input.data, input.bytes);
    if (bytes == 0 && i == 0) return false;
    if (bytes != input.bytes) fail("input.bin ends within a sample");
  }
  return octavo_input_count(model) > 0;
}

__attribute__((noinline)) static void write_results(int file, const octavo_model* model,
                                                    octavo_interpreter* interpreter) {
  for (size_t i = 0; i < octavo_output_count(model); ++i) {
    octavo_tensor output;
    octavo_output(interpreter, i, &output, NULL);
    if (board_write(file, output.data, output.bytes) != output.bytes)
      fail("cannot write output.bin");
  }
}

int main(void) {
  octavo_error error;
  const octavo_model* model;
  octavo_interpreter* interpreter;
  const uint32_t reset = board_nanoseconds();
  if (octavo_model_create(&model_config, memory, sizeof(memory), &model, &error) != OCTAVO_OK ||
      octavo_interpreter_create(model, arena, sizeof(arena), NULL, &interpreter, &error) !=
          OCTAVO_OK) {
    fail(error.message);
  }
  board_print_number("start-up: ", board_nanoseconds() - reset);
  board_print_number("arena bytes: ", octavo_interpreter_bytes(model));

  const int samples = board_open("input.bin", false);
  if (samples < 0) fail("cannot open input.bin");
  const int results = board_open("output.bin", true);
  if (results < 0) fail("cannot create output.bin");
  while (read_sample(samples, model, interpreter)) {
    const uint32_t start = board_nanoseconds();
    if (octavo_invoke(interpreter, &error) != OCTAVO_OK) fail(error.message);
    board_print_number("nanoseconds: ", board_nanoseconds() - start);
    write_results(results, model, interpreter);
  }
  board_print_number("stack bytes: ", board_stack_bytes());
  return 0;
}
