#include "board.h"

#include <string.h>

#include "boards/core.h"

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[];
extern uint32_t stack_top[];
int main(void);

enum { kOpen = 1, kPrint = 4, kWrite = 5, kRead = 6, kExit = 0x18 };
enum { kStackWords = 16384, kUnusedStack = 0x5A5A5A5A };

void board_print(const char* text) { core_semihost(kPrint, text); }

void board_print_number(const char* label, uint32_t number) {
  char text[12] = {[10] = '\n'};
  char* first = text + 10;
  do {
    *--first = (char)('0' + number % 10);
    number /= 10;
  } while (number != 0);
  board_print(label);
  board_print(first);
}

void board_exit(bool success) {
  for (;;) core_semihost(kExit, (const void*)(success ? 0x20026 : 0x20023));
}

int board_open(const char* path, bool for_writing) {
  const uintptr_t arguments[] = {(uintptr_t)path, for_writing ? 5 : 1, strlen(path)};
  return (int)core_semihost(kOpen, arguments);
}

size_t board_read(int file, void* data, size_t bytes) {
  const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)data, bytes};
  return bytes - core_semihost(kRead, arguments);
}

size_t board_write(int file, const void* data, size_t bytes) {
  const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)data, bytes};
  return bytes - core_semihost(kWrite, arguments);
}

static volatile uint32_t* stack_word(int depth) {
  return (volatile uint32_t*)((uintptr_t)stack_top - 4 * (uintptr_t)depth);
}

uint32_t board_stack_bytes(void) {
  int depth = kStackWords;
  while (*stack_word(depth) == kUnusedStack) --depth;
  return 4 * (uint32_t)depth;
}

void board_start(void) {
  memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
  memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
  for (int depth = 64; depth <= kStackWords; ++depth) *stack_word(depth) = kUnusedStack;
  board_exit(main() == 0);
}

void board_fault(void) {
  board_print("error: the processor faulted\n");
  board_exit(false);
}
