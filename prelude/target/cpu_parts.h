// Parts on the CPU: their types, their halves, and what the compiler may know of them.
#pragma once

#include "target/cpu_features.h"

namespace fuse::target {

template <class T, int Lanes>
struct PartOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};
template <class T>
struct PartOf<T, 1> {
  using type = T;
};
template <class T, int Lanes>
using Part = typename PartOf<T, Lanes>::type;

template <class P>
FUSE_FN auto lane_of(P x) {
  return x[0];
}

template <class P>
struct Pair {
  P low, high;
};

// Names the type of twice the size; never called.
short twice(signed char);
int twice(short);
unsigned short twice(unsigned char);
unsigned twice(unsigned short);
long long twice(int);
unsigned long long twice(unsigned);
double twice(float);

// The low bytes of `x` as another type; any further bytes are zero.
template <class To, class From>
FUSE_FN To resized(From x) {
  if constexpr (sizeof(To) == 16 && sizeof(From) <= 8) {
    return (To)Part<long long, 2>{resized<long long>(x), 0};
  } else {
    To result{};
    __builtin_memcpy(&result, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
  }
}

// `x`, whose origin GCC must forget. It would otherwise rebuild a repeated scalar at every use.
template <class P>
FUSE_FN P opaque(P x) {
#if FUSE_GCC_X86
  if constexpr (sizeof(P) >= 16) asm("" : "+v"(x));
#endif
  return x;
}

// `pointer`, through which the compiler must read afresh each time it comes by here.
template <class T>
FUSE_FN T* untraceable(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// Makes the compiler read `array` from memory, as if it did not know what was put there.
template <class T>
FUSE_FN void forget(T& array) {
  asm("" : "+m"(array));
}

// Whether any lane of a mask is set.
template <class P>
FUSE_FN bool any(P mask) {
  if constexpr (sizeof(P) <= 8) {
    return resized<unsigned long long>(mask) != 0;
#ifdef __x86_64__
  } else if constexpr (sizeof(P) == 16) {
    return __builtin_ia32_pmovmskb128((Part<char, 16>)mask) != 0;
#endif
#if FUSE_VECTOR_BYTES > 16
  } else if constexpr (sizeof(P) == 32) {
    return __builtin_ia32_pmovmskb256((Part<char, 32>)mask) != 0;
#endif
#if FUSE_VECTOR_BYTES == 64
  } else if constexpr (sizeof(P) == 64) {
    return __builtin_ia32_cvtb2mask512((Part<char, 64>)mask) != 0;
#endif
  } else {
    auto words = (Part<long long, 2>)mask;
    return (words[0] | words[1]) != 0;
  }
}

// Bytes `First` onwards of a vector, as a shorter one. `First` is a multiple of the result's size.
template <class To, int First, class From>
FUSE_FN To slice(From x) {
  if constexpr (First == 0) {
    return resized<To>(x);
  } else if constexpr (sizeof(x) == 64) {
    auto w = (Part<long long, 8>)x;
    constexpr int i = First / 32 * 4;
    return slice<To, First % 32>(__builtin_shufflevector(w, w, i, i + 1, i + 2, i + 3));
  } else if constexpr (sizeof(x) == 32) {
    auto w = (Part<long long, 4>)x;
#if FUSE_GCC_X86 && defined(__AVX2__)
    // GCC would choose a permutation that AMD's processors are slow at.
    if constexpr (First >= 16) return slice<To, First % 16>(__builtin_ia32_extract128i256(w, 1));
#endif
    return slice<To, First % 16>(__builtin_shufflevector(w, w, First / 16 * 2, First / 16 * 2 + 1));
  } else {
    auto w = resized<Part<short, 8>>(x);
    constexpr int i = First / 2;
    return resized<To>(__builtin_shufflevector(w, decltype(w){}, i, i + 1, i + 2, i + 3, i + 4,
                                               i + 5, i + 6, i + 7));
  }
}

}  // namespace fuse::target
