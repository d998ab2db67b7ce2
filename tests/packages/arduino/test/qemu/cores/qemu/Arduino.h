// As much of Arduino as the example sketch uses. The serial port is input.bin and output.bin.

#pragma once

#include <stddef.h>
#include <stdint.h>

struct FileSerial {
  void begin(unsigned long baud);
  size_t readBytes(char* data, size_t bytes);  // Ends the program at the end of the file.
  size_t write(const uint8_t* data, size_t bytes);
  void println(const char* text);  // The sketch prints only failures, so this ends it too.

  int input;
  int output;
};
extern FileSerial Serial;

inline void delay(unsigned long /*milliseconds*/) {}

void setup();
void loop();
