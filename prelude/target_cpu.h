// What the CPU's compilers and instruction sets do differently. Functions here take one "part": a
// scalar, or a vector no wider than a register. Each ends in a branch that suits any processor.
#pragma once

#define FUSE_GPU 0
#define FUSE_FN inline __attribute__((always_inline))
#define FUSE_NOINLINE __attribute__((noinline))
#define FUSE_INLINE __attribute__((always_inline))
#define FUSE_KERNEL __attribute__((visibility("default"))) void
#define FUSE_PARAM(T) const T&

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define FUSE_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define FUSE_VECTOR_BYTES 32
#else
#define FUSE_VECTOR_BYTES 16
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
#define FUSE_HAS_FMA 1
#else
#define FUSE_HAS_FMA 0
#endif

// Whether there are instructions to round, to compare 64-bit integers, to convert them to and from
// floating point, to shift each lane by its own count, and to convert float16.
#ifdef __x86_64__
#ifdef __SSE4_2__
#define FUSE_HAS_ROUNDING 1
#else
#define FUSE_HAS_ROUNDING 0
#endif
#define FUSE_HAS_WIDE_CASTS (FUSE_VECTOR_BYTES == 64)
#define FUSE_LANE_SHIFT_BYTES (FUSE_VECTOR_BYTES == 64 ? 2 : FUSE_VECTOR_BYTES == 32 ? 4 : 16)
#else
#define FUSE_HAS_ROUNDING 1
#define FUSE_HAS_WIDE_CASTS 1
#define FUSE_LANE_SHIFT_BYTES 1
#endif
#ifdef __F16C__
#define FUSE_HAS_HALF 1
#else
#define FUSE_HAS_HALF 0
#endif

// Clang lowers generic vector code well. GCC needs the instruction named.
#if defined(__x86_64__) && !defined(__clang__)
#define FUSE_GCC_X86 1
#else
#define FUSE_GCC_X86 0
#endif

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

// The low bytes of `x` as another type; any further bytes are zero.
template <class To, class From>
FUSE_FN To resized(From x) {
  To result{};
  __builtin_memcpy(&result, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

#define FUSE_SCALAR(name)                                        \
  FUSE_FN float name(float x) { return __builtin_##name##f(x); } \
  FUSE_FN double name(double x) { return __builtin_##name(x); }
FUSE_SCALAR(sqrt)
FUSE_SCALAR(floor)
FUSE_SCALAR(ceil)
FUSE_SCALAR(trunc)
FUSE_SCALAR(rint)
#undef FUSE_SCALAR
FUSE_FN float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
FUSE_FN double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
FUSE_FN float fmod(float x, float y) { return __builtin_fmodf(x, y); }
FUSE_FN double fmod(double x, double y) { return __builtin_fmod(x, y); }

FUSE_FN unsigned mul_high(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
FUSE_FN unsigned long long mul_high(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

#define FUSE_EACH_LANE(call)                                                                    \
  _Pragma("GCC unroll 16") for (unsigned i = 0; i < sizeof(x) / sizeof(x[0]); ++i) x[i] = call; \
  return x

// One instruction, in its float or double form, at the width of its operands.
#define FUSE_PACKED(instruction, operands)                     \
  if constexpr (sizeof(P) >= 16) {                             \
    P result;                                                  \
    if constexpr (sizeof(x[0]) == 4)                           \
      asm(instruction "ps " operands : "=v"(result) : "v"(x)); \
    else                                                       \
      asm(instruction "pd " operands : "=v"(result) : "v"(x)); \
    return result;                                             \
  }

#ifdef __AVX__
#define FUSE_VEX "v"
#else
#define FUSE_VEX ""
#endif

template <class P>
FUSE_FN P sqrt(P x) {
#if __has_builtin(__builtin_elementwise_sqrt)
  return __builtin_elementwise_sqrt(x);
#elif defined(__x86_64__)
  FUSE_PACKED(FUSE_VEX "sqrt", "%1, %0")
#endif
  FUSE_EACH_LANE(sqrt(x[i]));
}

#if __has_builtin(__builtin_elementwise_rint)
#define FUSE_ROUND(name, mode) return __builtin_elementwise_##name(x);
#elif FUSE_VECTOR_BYTES == 64
#define FUSE_ROUND(name, mode) FUSE_PACKED("vrndscale", "$" #mode ", %1, %0")
#elif defined(__SSE4_1__) && !defined(__AVX512F__)
#define FUSE_ROUND(name, mode) FUSE_PACKED(FUSE_VEX "round", "$" #mode ", %1, %0")
#else
#define FUSE_ROUND(name, mode)
#endif
#define FUSE_ROUNDING(name, mode) \
  template <class P>              \
  FUSE_FN P name(P x) {           \
    FUSE_ROUND(name, mode)        \
    FUSE_EACH_LANE(name(x[i]));   \
  }
FUSE_ROUNDING(rint, 8)
FUSE_ROUNDING(floor, 9)
FUSE_ROUNDING(ceil, 10)
FUSE_ROUNDING(trunc, 11)

template <class P>
FUSE_FN P fma(P x, P y, P z) {
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(x, y, z);
#elif FUSE_GCC_X86 && defined(__FMA__)
  constexpr bool single = sizeof(x[0]) == 4;
  if constexpr (sizeof(P) == 16 && single) return __builtin_ia32_vfmaddps(x, y, z);
  if constexpr (sizeof(P) == 16 && !single) return __builtin_ia32_vfmaddpd(x, y, z);
  if constexpr (sizeof(P) == 32 && single) return __builtin_ia32_vfmaddps256(x, y, z);
  if constexpr (sizeof(P) == 32 && !single) return __builtin_ia32_vfmaddpd256(x, y, z);
#if FUSE_VECTOR_BYTES == 64
  // Every lane, in the current rounding mode.
  if constexpr (sizeof(P) == 64 && single) return __builtin_ia32_vfmaddps512_mask(x, y, z, -1, 4);
  if constexpr (sizeof(P) == 64 && !single) return __builtin_ia32_vfmaddpd512_mask(x, y, z, -1, 4);
#endif
#endif
  FUSE_EACH_LANE(fma(x[i], y[i], z[i]));
}

#undef FUSE_ROUNDING
#undef FUSE_ROUND
#undef FUSE_PACKED
#undef FUSE_EACH_LANE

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
  } else if constexpr (sizeof(P) == 64) {
    auto words = (Part<long long, 8>)mask;
    return any(__builtin_shufflevector(words, words, 0, 1, 2, 3) |
               __builtin_shufflevector(words, words, 4, 5, 6, 7));
#endif
  } else {
    auto words = (Part<long long, 2>)mask;
    return (words[0] | words[1]) != 0;
  }
}

// C's conversion of each lane of a vector.
template <class To, class From>
FUSE_FN To convert(From x) {
  return __builtin_convertvector(x, To);
}

// The conversion of two registers into one, whose lanes are half the size.
template <class To, class From>
FUSE_FN To pack(From low, From high) {
  struct {
    From low, high;
  } both{low, high};
  using Both = Part<decltype(lane_of(low)), 2 * sizeof(low) / sizeof(low[0])>;
  return __builtin_convertvector(__builtin_bit_cast(Both, both), To);
}

#if FUSE_HAS_HALF
// Between a part of floats and as many float16 bit patterns. The instructions take 4 or more.
template <class Floats, class Halves>
FUSE_FN Floats widen_halves(Halves x) {
  constexpr int lanes = sizeof(x) / 2;
  Part < float, lanes<4 ? 4 : lanes> result;
  asm("vcvtph2ps %1, %0" : "=x"(result) : "x"(resized < Part<short, lanes<8 ? 8 : lanes>>(x)));
  return resized<Floats>(result);
}

template <class Halves, class Floats>
FUSE_FN Halves narrow_to_halves(Floats x) {
  constexpr int lanes = sizeof(x) / 4;
  Part < short, lanes<8 ? 8 : lanes> result;
  asm("vcvtps2ph $0, %1, %0" : "=x"(result) : "x"(resized < Part<float, lanes<4 ? 4 : lanes>>(x)));
  return resized<Halves>(result);
}
#endif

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
