/* Start-up and a timer for 32-bit RISC-V, in machine mode on QEMU's board `virt`. */

#include "board.h"
#include "boards/core.h"

/* The debugger knows the request by the two shifts, which must be uncompressed and on one page. */
uintptr_t core_semihost(uintptr_t operation, const void* argument) {
  register uintptr_t a0 __asm__("a0") = operation;
  register const void* a1 __asm__("a1") = argument;
  __asm__ volatile(
      ".balign 16\n"
      ".option push\n"
      ".option norvc\n"
      "slli zero, zero, 0x1F\n"
      "ebreak\n"
      "srai zero, zero, 7\n"
      ".option pop"
      : "+r"(a0)
      : "r"(a1)
      : "memory");
  return a0;
}

/* The low word of mtime, which counts up at 10 MHz. */
uint32_t board_nanoseconds(void) { return *(volatile uint32_t*)0x0200BFF8 * 100; }

__attribute__((section(".vectors"), naked)) void board_reset(void) {
  __asm__(
      ".option push\n"
      ".option arch, +zicsr\n"
      "la sp, stack_top\n"
      "la t0, 1f\n"
      "csrw mtvec, t0\n"
      "tail board_start\n"
      ".balign 4\n"
      "1: tail board_fault\n"
      ".option pop");
}
