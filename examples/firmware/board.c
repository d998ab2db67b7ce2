#include "board.h"

#include <string.h>

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[];
extern uint32_t stack_top[];
int main(void);

enum { kOpen = 1, kPrint = 4, kWrite = 5, kRead = 6, kExit = 0x18 };
enum { kStackWords = 16384, kUnusedStack = 0x5A5A5A5A, kNanosecondsPerTick = 40 };

/* Control, value and reload of a timer that counts down at 25 MHz. */
static volatile uint32_t* const kTimer = (volatile uint32_t*)0x40000000;

static uintptr_t semihost(uintptr_t operation, const void* argument) {
  register uintptr_t r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

void board_print(const char* text) { semihost(kPrint, text); }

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
  for (;;) semihost(kExit, (const void*)(success ? 0x20026 : 0x20023));
}

int board_open(const char* path, bool for_writing) {
  const uintptr_t arguments[] = {(uintptr_t)path, for_writing ? 5 : 1, strlen(path)};
  return (int)semihost(kOpen, arguments);
}

size_t board_read(int file, void* data, size_t bytes) {
  const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)data, bytes};
  return bytes - semihost(kRead, arguments);
}

size_t board_write(int file, const void* data, size_t bytes) {
  const uintptr_t arguments[] = {(uintptr_t)file, (uintptr_t)data, bytes};
  return bytes - semihost(kWrite, arguments);
}

uint32_t board_nanoseconds(void) { return ~kTimer[1] * kNanosecondsPerTick; }

static volatile uint32_t* stack_word(int depth) {
  return (volatile uint32_t*)((uintptr_t)stack_top - 4 * (uintptr_t)depth);
}

uint32_t board_stack_bytes(void) {
  int depth = kStackWords;
  while (*stack_word(depth) == kUnusedStack) --depth;
  return 4 * (uint32_t)depth;
}

void board_reset(void) {
  memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
  memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
  for (int depth = 64; depth <= kStackWords; ++depth) *stack_word(depth) = kUnusedStack;
  kTimer[2] = kTimer[1] = UINT32_MAX;
  kTimer[0] = 1;
  board_exit(main() == 0);
}

static void fault(void) {
  board_print("error: the processor faulted\n");
  board_exit(false);
}

__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*handlers[3])(void);
} kVectors = {stack_top, {board_reset, fault, fault}};
