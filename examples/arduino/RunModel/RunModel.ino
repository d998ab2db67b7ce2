// Runs a model on each sample that arrives on the serial port, and sends back its outputs. A sample
// is the bytes of every input in turn.
//
// Save a copy of this sketch, and write the model into its folder:
//
//   octavo quantize model.tflite --calibration samples.npy --io int8 -o RunModel/model.h

#include <Octavo.h>

#include "model.h"

OCTAVO_ALIGNED static unsigned char memory[MODEL_MEMORY_BYTES];
OCTAVO_ALIGNED static unsigned char arena[MODEL_ARENA_BYTES];
static const octavo_model* model;
static octavo_interpreter* interpreter;
static octavo_error failure;

static void check(octavo_status status) {
  while (status != OCTAVO_OK) {
    Serial.println(failure.message);
    delay(1000);
  }
}

void setup() {
  Serial.begin(115200);
  check(octavo_model_create(&model_config, memory, sizeof(memory), &model, &failure));
  check(octavo_interpreter_create(model, arena, sizeof(arena), nullptr, &interpreter, &failure));
}

void loop() {
  octavo_tensor tensor;
  for (size_t i = 0; i < octavo_input_count(model); ++i) {
    check(octavo_input(interpreter, i, &tensor, &failure));
    char* data = static_cast<char*>(tensor.data);
    for (size_t done = 0; done < tensor.bytes;)
      done += Serial.readBytes(data + done, tensor.bytes - done);
  }
  check(octavo_invoke(interpreter, &failure));
  for (size_t i = 0; i < octavo_output_count(model); ++i) {
    check(octavo_output(interpreter, i, &tensor, &failure));
    Serial.write(static_cast<const uint8_t*>(tensor.data), tensor.bytes);
  }
}
