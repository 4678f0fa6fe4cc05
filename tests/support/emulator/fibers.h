// Switches between stacks. swapcontext makes a system call each time, so x86-64 has its own way.
#pragma once
#include <stddef.h>

#if defined(__x86_64__) && defined(__ELF__)

extern "C" __attribute__((visibility("hidden"))) void emulator_switch(void*** save, void** resume);
asm(R"(
  .pushsection .text
emulator_switch:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  push %\saved
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp
  pop %\saved
  .endr
  ret
  .popsection
)");

namespace emulator {
struct Fiber {
  void** top;

  // `entry` must not return. The stack's end is a multiple of 16.
  void start(char* stack, size_t bytes, void (*entry)()) {
    top = reinterpret_cast<void**>(stack + bytes) - 8;  // six registers, `entry`, its caller
    top[6] = reinterpret_cast<void*>(entry), top[7] = nullptr;
  }
  void switch_to(Fiber& next) { emulator_switch(&top, next.top); }
};
}  // namespace emulator

#else
#include <ucontext.h>

namespace emulator {
struct Fiber {
  ucontext_t context;

  void start(char* stack, size_t bytes, void (*entry)()) {
    getcontext(&context);
    context.uc_stack.ss_sp = stack, context.uc_stack.ss_size = bytes, context.uc_link = nullptr;
    makecontext(&context, entry, 0);
  }
  void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};
}  // namespace emulator

#endif
