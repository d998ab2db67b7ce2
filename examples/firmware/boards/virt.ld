/* QEMU's RISC-V board `virt`. It starts at the bottom of its RAM, which stands in for flash. */

MEMORY {
  FLASH (rx) : ORIGIN = 0x80000000, LENGTH = 8M
  RAM (rw) : ORIGIN = 0x80800000, LENGTH = 8M
}
REGION_ALIAS("BOOT", FLASH)
