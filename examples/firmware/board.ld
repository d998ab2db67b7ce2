/* The layout on every board. A file in boards/ gives the memory first. There is no heap. */

ENTRY(board_reset)

SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > BOOT
  .text : { *(.text* .rodata* .srodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : ALIGN(4) {
    data_start = .;
    *(.data* .sdata*)
    data_end = .;
  } > RAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : {
    bss_start = .;
    *(.bss* .sbss* COMMON)
    bss_end = .;
  } > RAM AT > RAM  /* Or a loader would write its zeros after the data's image, in flash. */
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  ASSERT(bss_end + 64K <= stack_top, "RAM has no room for the stack")
}
