#include "Arduino.h"

extern "C" {
#include "board.h"
}

FileSerial Serial;

void FileSerial::begin(unsigned long /*baud*/) {
  input = board_open("input.bin", false);
  output = board_open("output.bin", true);
}

size_t FileSerial::readBytes(char* data, size_t bytes) {
  const size_t count = board_read(input, data, bytes);
  if (count == 0) board_exit(true);
  return count;
}

size_t FileSerial::write(const uint8_t* data, size_t bytes) {
  return board_write(output, data, bytes);
}

void FileSerial::println(const char* text) {
  board_print(text);
  board_exit(false);
}

int main() {
  setup();
  for (;;) loop();
}
