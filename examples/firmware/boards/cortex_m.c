/* Start-up and a timer for Cortex-M, on Arm's MPS2 and MPS3 boards. */

#include <string.h>

#include "board.h"
#include "boards/core.h"

extern uint32_t stack_top[];

uintptr_t core_semihost(uintptr_t operation, const void* argument) {
  register uintptr_t r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

#ifdef BOARD_MPS3

/* Control, status, and the low and high words of the system counter, which counts up at 32 MHz. */
static volatile uint32_t* const kCounter = (volatile uint32_t*)0x58100000;

static void start_timer(void) { kCounter[0] = 1; }

/* A tick is 31.25 ns. Taking bits 32 and 33 along keeps the result right when the low word wraps.
 */
uint32_t board_nanoseconds(void) {
  uint32_t high, low;
  do {
    high = kCounter[3];
    low = kCounter[2];
  } while (high != kCounter[3]);
  return low * 31 + (high << 30 | low >> 2);
}

#else

/* Control, value and reload of a timer that counts down at 25 MHz. */
static volatile uint32_t* const kTimer = (volatile uint32_t*)0x40000000;

static void start_timer(void) {
  kTimer[2] = kTimer[1] = UINT32_MAX;
  kTimer[0] = 1;
}

uint32_t board_nanoseconds(void) { return ~kTimer[1] * 40; }

#endif

#if !defined(__ARM_FEATURE_UNALIGNED) && __ARM_ARCH_ISA_THUMB == 2

/* Newlib's memcpy for these cores loads unaligned words, so it would trap. The empty assembly keeps
 * the compiler from turning the loops back into calls to memcpy. */
void* memcpy(void* restrict to, const void* restrict from, size_t bytes) {
  typedef uint32_t __attribute__((may_alias)) Word;
  char* out = to;
  const char* in = from;
  if (((uintptr_t)out | (uintptr_t)in) % 4 == 0) {
    for (; bytes >= 4; bytes -= 4, out += 4, in += 4) {
      *(Word*)out = *(const Word*)in;
      __asm__("" ::: "memory");
    }
  }
  for (; bytes > 0; --bytes) {
    *out++ = *in++;
    __asm__("" ::: "memory");
  }
  return to;
}

#endif

void board_reset(void) {
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
  *(volatile uint32_t*)0xE000ED88 |= 0xF << 20; /* CPACR: turn on the FPU and Helium. */
#endif
#ifndef __ARM_FEATURE_UNALIGNED
  *(volatile uint32_t*)0xE000ED14 |= 1 << 3; /* CCR: trap unaligned loads and stores. */
#endif
  __asm__ volatile("dsb\nisb" ::: "memory");
  start_timer();
  board_start();
}

/* The other faults are off, so they arrive as the third, a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*handlers[3])(void);
} kVectors = {stack_top, {board_reset, board_fault, board_fault}};
