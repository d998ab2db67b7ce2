/* Arm's MPS3 board, with a Cortex-M55 (AN547). It starts in its instruction TCM, which is too small
 * for some models, so all but the vectors are in the QSPI flash. */

MEMORY {
  BOOT (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  FLASH (rx) : ORIGIN = 0x28000000, LENGTH = 8M
  RAM (rw) : ORIGIN = 0x21000000, LENGTH = 4M
}
