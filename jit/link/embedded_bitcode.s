# Puts the runtime's bitcode into the jit.
	.section .rodata
	.globl xb_runtime_bitcode, xb_runtime_bitcode_size
	.balign 8
xb_runtime_bitcode:
	.incbin "runtime.bc"
.Lend:
	.balign 8
xb_runtime_bitcode_size:
	.quad .Lend - xb_runtime_bitcode

	.section .note.GNU-stack, "", @progbits
