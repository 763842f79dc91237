// Stacks for a block's threads, and the switch between them.
#pragma once

#include <sys/mman.h>

#include "memory.h"

#ifndef __x86_64__
#error "The simulator's fiber switch is written for x86-64."
#endif

// Saves the registers that the System V ABI preserves, and resumes another stack. swapcontext would
// add a system call for the signal mask.
extern "C" __attribute__((visibility("hidden"))) void sim_switch(void** save, void* resume);
asm(R"(
  .pushsection .text
  .type sim_switch, @function
sim_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace sim {

class Stack {
 public:
  static constexpr size_t size = 4 << 20;

  // Tops are staggered, or every stack would compete for the same cache sets.
  explicit Stack(size_t number) : top_(size - number % 64 * 1088) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    base_ = static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0));
    madvise(base_, size, MADV_NOHUGEPAGE);
    mprotect(base_, 1 << 16, PROT_NONE);
  }

  Address begin() const { return Address(base_); }

  // What sim_switch must resume to enter `start`, which never returns.
  void* entering(void (*start)()) const {
    void** top = reinterpret_cast<void**>(base_ + top_);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(start);
    return top - 8;
  }

 private:
  size_t top_;
  char* base_;
};

}  // namespace sim
