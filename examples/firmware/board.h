/* The little that the example needs of its board. Text and files go through the debugger or
 * emulator, by semihosting. */

#ifndef BOARD_H_
#define BOARD_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void board_print(const char* text);
void board_print_number(const char* label, uint32_t number);
__attribute__((noreturn)) void board_exit(bool success);

/* Negative if it fails. */
int board_open(const char* path, bool for_writing);
/* These give the number of bytes moved. */
size_t board_read(int file, void* data, size_t bytes);
size_t board_write(int file, const void* data, size_t bytes);

/* Since the reset. It wraps around after 4.2 seconds. */
uint32_t board_nanoseconds(void);
/* The most stack that has been in use, up to 64 KiB. */
uint32_t board_stack_bytes(void);

#endif
