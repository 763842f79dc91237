// The CPU's streaming stores, and its hints for threads.
#pragma once

#include "target/cpu_features.h"

namespace fuse::target {

// A store that bypasses the cache. `pointer` is aligned to the part's size.
template <class P>
FUSE_FN void stream(void* pointer, P part) {
#ifdef __x86_64__
  if constexpr (sizeof(P) >= 16) {
    struct __attribute__((may_alias)) Bytes {
      char bytes[sizeof(P)];
    };
    asm(FUSE_VEX "movntps %1, %0" : "=m"(*(Bytes*)pointer) : "x"(part));
    return;
  }
#endif
  __builtin_memcpy(pointer, &part, sizeof(P));
}

// Orders streamed stores before whatever follows.
FUSE_FN void fence() {
#ifdef __x86_64__
  asm volatile("sfence" ::: "memory");
#endif
}

// A hint, for loops that wait on another thread.
FUSE_FN void pause() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace fuse::target
