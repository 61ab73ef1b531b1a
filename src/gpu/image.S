/* gpu/image.S: embeds the fat binary that the build names in WF_KERNEL_IMAGE. */
#ifndef WF_IMAGE
#define WF_IMAGE wf_gpu_image
#endif
    .section .rodata
    .balign 64
    .globl WF_IMAGE
    .hidden WF_IMAGE
WF_IMAGE:
#ifdef WF_KERNEL_IMAGE
    .incbin WF_KERNEL_IMAGE
#endif
    .byte 0
    .section .note.GNU-stack, "", %progbits
