/* Embeds the CO-RE object, so that the probe is one file. */
    .section .rodata
    .global bpf_object_start, bpf_object_end
    .balign 8
bpf_object_start:
    .incbin BPF_OBJECT
bpf_object_end:
    .section .note.GNU-stack, "", %progbits
