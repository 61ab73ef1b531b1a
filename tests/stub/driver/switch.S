/* switch.S: void fiber_switch(void **save, void *resume), for x86-64.
 * swapcontext would make a system call at each switch, and a launch switches thousands of times. */
    .text
    .globl fiber_switch
    .hidden fiber_switch
    .type fiber_switch, @function
fiber_switch:
    push %rbp
    push %rbx
    push %r12
    push %r13
    push %r14
    push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15
    pop %r14
    pop %r13
    pop %r12
    pop %rbx
    pop %rbp
    ret
    .size fiber_switch, . - fiber_switch
    .section .note.GNU-stack, "", @progbits
