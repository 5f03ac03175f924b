// Stacks, and switching between them. ucontext makes a system call at every switch and is some ten times
// slower than the assembly, so it serves only processors that have none here.
#pragma once

#include <cstddef>
#include <cstdint>

#if !defined(WB_PORTABLE_FIBERS) && (defined(__x86_64__) || defined(__aarch64__))

// Pushes the callee-saved registers, stores the stack pointer in *from, and pops them from `to`.
extern "C" __attribute__((visibility("hidden"))) void wb_switch_stack(void** from, void* to);

#if defined(__x86_64__)
asm(R"(
    .pushsection .text
    .globl wb_switch_stack
    .hidden wb_switch_stack
    .type wb_switch_stack, @function
wb_switch_stack:
    pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
    ret
    .popsection
)");
// Six registers, the address to return to, and a word that aligns the stack as after a call.
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
#else
asm(R"(
    .pushsection .text
    .balign 4
    .globl wb_switch_stack
    .hidden wb_switch_stack
    .type wb_switch_stack, %function
wb_switch_stack:
    sub sp, sp, #160
    stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
    .popsection
)");
constexpr int FRAME_WORDS = 20, RETURN_WORD = 11;  // x30
#endif

struct Fiber {
    void* stack_pointer;

    // `body` must never return.
    void reset(char* stack, std::size_t size, void (*body)()) {
        auto* frame = reinterpret_cast<std::uintptr_t*>(stack + size) - FRAME_WORDS;
        for (int word = 0; word < FRAME_WORDS; ++word) frame[word] = 0;
        frame[RETURN_WORD] = reinterpret_cast<std::uintptr_t>(body);
        stack_pointer = frame;
    }

    void switch_to(Fiber& next) { wb_switch_stack(&stack_pointer, next.stack_pointer); }
};

#else

#include <ucontext.h>

struct Fiber {
    ucontext_t context;

    void reset(char* stack, std::size_t size, void (*body)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = size;
        context.uc_link = nullptr;
        makecontext(&context, body, 0);
    }

    void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};

#endif
