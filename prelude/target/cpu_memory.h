// The CPU's streaming stores and look-ups, and its hints for threads.
#pragma once

#include "target/cpu_parts.h"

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

// Whether `look_up` takes a part of bytes.
template <class P>
constexpr bool looks_up = FUSE_VECTOR_BYTES > 16 && sizeof(P) >= 16;

// The bytes at `places` in a table of 256.
template <class P>
FUSE_FN P look_up(const void* table, P places);

#ifdef __AVX2__
template <class P>
FUSE_FN P look_up(const void* table, P places) {
  auto row = [&](int first) FUSE_INLINE {
    P bytes;
    __builtin_memcpy(&bytes, (const char*)table + first, sizeof bytes);
    return bytes;
  };
  if constexpr (sizeof(P) == 64 && FUSE_PERMUTE_BYTES == 1) {
    P low = row(0), high = row(128);
    asm("vpermt2b %2, %1, %0" : "+v"(low) : "v"(places), "v"(row(64)));
    asm("vpermt2b %2, %1, %0" : "+v"(high) : "v"(places), "v"(row(192)));
    return places < 128 ? low : high;
  } else {
    // Sixteen at a time. The shuffle gives zero where a place's top bit is set, which the
    // saturating sum does for those outside this row.
    P found{};
    _Pragma("GCC unroll 16") for (int first = 0; first < 256; first += 16) {
      const auto& bytes = ((const char (*)[16])table)[first / 16];
      P sixteen, near;
      if constexpr (sizeof(P) == 16) {
        sixteen = row(first);
      } else if constexpr (sizeof(P) == 32) {
        asm("vbroadcasti128 %1, %0" : "=x"(sixteen) : "m"(bytes));
      } else {
        asm("vbroadcasti32x4 %1, %0" : "=x"(sixteen) : "m"(bytes));
      }
      asm("vpaddusb %2, %1, %0" : "=x"(near) : "x"(places), "x"(P{} + 0x70));
      asm("vpshufb %1, %0, %0" : "+x"(sixteen) : "x"(near));
      found |= sixteen, places -= 16;
    }
    return found;
  }
}
#endif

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
