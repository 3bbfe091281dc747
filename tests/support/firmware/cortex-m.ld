/* The region for .data and .bss is empty, so a model with a mutable global fails to link. */
MEMORY {
    flash (rx) : ORIGIN = 0, LENGTH = 256K
    none (w) : ORIGIN = 0x20000000, LENGTH = 0
}
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : { *(.data*) *(.bss*) } > none
}
