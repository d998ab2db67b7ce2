/* Arm's MPS2 board with a Cortex-M4 (AN386). There is no heap. */

MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

ENTRY(board_reset)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text* .rodata*)
  } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : ALIGN(4) {
    data_start = .;
    *(.data*)
    data_end = .;
  } > RAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : {
    bss_start = .;
    *(.bss* COMMON)
    bss_end = .;
  } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
