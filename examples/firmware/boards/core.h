/* Between board.c and the file for one architecture, which also has the reset handler,
 * `board_reset`, and `board_nanoseconds`. */

#ifndef BOARDS_CORE_H_
#define BOARDS_CORE_H_

#include <stdint.h>

/* Asks the debugger or emulator for a service. Arm and RISC-V number them alike. */
uintptr_t core_semihost(uintptr_t operation, const void* argument);

/* Sets up memory and runs `main`. The reset handler calls it, once the core is ready. */
_Noreturn void board_start(void);
/* The handler of every exception. */
_Noreturn void board_fault(void);

#endif
