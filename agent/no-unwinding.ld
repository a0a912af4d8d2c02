/* A panic aborts a portable agent, so its tables for unwinding would only make it a tenth larger. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT BEFORE .text;
