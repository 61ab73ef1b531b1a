/* gpu/image.S: embeds the fat binary that the build names in WF_KERNEL_IMAGE. */
    .section .rodata
    .balign 64
    .globl wf_gpu_image, wf_gpu_image_end
    .hidden wf_gpu_image, wf_gpu_image_end
wf_gpu_image:
#ifdef WF_KERNEL_IMAGE
    .incbin WF_KERNEL_IMAGE
#endif
wf_gpu_image_end:
    .byte 0
    .section .note.GNU-stack, "", %progbits
