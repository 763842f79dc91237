// The CPU's instructions for roots, rounding, products, shifts and saturating sums.
#pragma once

#include "target/cpu_parts.h"

namespace fuse::target {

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

// The same on ARM, where the operands name their lanes.
#define FUSE_NEON(instruction)                             \
  if constexpr (sizeof(P) == 16) {                         \
    if constexpr (sizeof(x[0]) == 4)                       \
      asm(instruction " %0.4s, %1.4s" : "=w"(x) : "w"(x)); \
    else                                                   \
      asm(instruction " %0.2d, %1.2d" : "=w"(x) : "w"(x)); \
    return x;                                              \
  }

template <class P>
FUSE_FN P sqrt(P x) {
#if __has_builtin(__builtin_elementwise_sqrt)
  return __builtin_elementwise_sqrt(x);
#elif defined(__x86_64__)
  FUSE_PACKED(FUSE_VEX "sqrt", "%1, %0")
#elif FUSE_GCC_ARM
  FUSE_NEON("fsqrt")
#endif
  FUSE_EACH_LANE(sqrt(x[i]));
}

#if __has_builtin(__builtin_elementwise_rint)
#define FUSE_ROUND(name, mode, letter) return __builtin_elementwise_##name(x);
#elif FUSE_VECTOR_BYTES == 64
#define FUSE_ROUND(name, mode, letter) FUSE_PACKED("vrndscale", "$" #mode ", %1, %0")
#elif defined(__SSE4_1__) && !defined(__AVX512F__)
#define FUSE_ROUND(name, mode, letter) FUSE_PACKED(FUSE_VEX "round", "$" #mode ", %1, %0")
#elif FUSE_GCC_ARM
#define FUSE_ROUND(name, mode, letter) FUSE_NEON("frint" letter)
#else
#define FUSE_ROUND(name, mode, letter)
#endif
#define FUSE_ROUNDING(name, mode, letter) \
  template <class P>                      \
  FUSE_FN P name(P x) {                   \
    FUSE_ROUND(name, mode, letter)        \
    FUSE_EACH_LANE(name(x[i]));           \
  }
FUSE_ROUNDING(rint, 8, "n")
FUSE_ROUNDING(floor, 9, "m")
FUSE_ROUNDING(ceil, 10, "p")
FUSE_ROUNDING(trunc, 11, "z")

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
#elif FUSE_GCC_ARM
  if constexpr (sizeof(P) == 16) {
    if constexpr (sizeof(x[0]) == 4)
      asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(z) : "w"(x), "w"(y));
    else
      asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(z) : "w"(x), "w"(y));
    return z;
  }
#endif
  FUSE_EACH_LANE(fma(x[i], y[i], z[i]));
}

#undef FUSE_ROUNDING
#undef FUSE_ROUND
#undef FUSE_NEON
#undef FUSE_PACKED
#undef FUSE_EACH_LANE

// An x86 instruction on two registers, which leaves its result in `first`.
#ifdef __AVX__
#define FUSE_UPDATE(name, first, second) \
  asm("v" name " %2, %1, %0" : "=v"(first) : "v"(first), "v"(second))
#else
#define FUSE_UPDATE(name, first, second) asm(name " %1, %0" : "+x"(first) : "x"(second))
#endif

// The products of the low halves of 64-bit lanes.
template <class P>
FUSE_FN P mul_halves(P a, P b) {
#if FUSE_GCC_X86
  if constexpr (sizeof(P) >= 16) {
    FUSE_UPDATE("pmuludq", a, b);
    return a;
  }
#elif FUSE_GCC_ARM
  if constexpr (sizeof(P) == 16) {
    using Halves = Part<unsigned, 2>;
    Halves x = __builtin_convertvector(a, Halves), y = __builtin_convertvector(b, Halves);
    asm("umull %0.2d, %1.2s, %2.2s" : "=w"(a) : "w"(x), "w"(y));
    return a;
  }
#endif
  return (a & 0xffffffff) * (b & 0xffffffff);
}

// The high half of each lane's product, for unsigned lanes of 32 or 64 bits.
template <class P>
FUSE_FN P mul_high(P x, P y) {
  using Words = Part<unsigned long long, sizeof(P) / 8>;
  Words a = (Words)x, b = (Words)y, low = mul_halves(a, b), high = mul_halves(a >> 32, b >> 32);
  if constexpr (sizeof(x[0]) == 4) {
#if FUSE_GCC_X86 && FUSE_VECTOR_BYTES == 32
    if constexpr (sizeof(P) == 32) {
      using Ints = Part<int, 8>;
      return (P)__builtin_ia32_pblendd256((Ints)(low >> 32), (Ints)high, 0xaa);
    }
#endif
    return (P)(low >> 32 | (high & 0xffffffff00000000));
  } else {
    Words first = mul_halves(a >> 32, b) + (low >> 32);
    Words second = mul_halves(a, b >> 32) + (first & 0xffffffff);
    return high + (first >> 32) + (second >> 32);
  }
}

// The same for lanes of 16 bits.
template <class P>
FUSE_FN P mul_high_shorts(P x, P y) {
#if FUSE_GCC_X86
  if constexpr (sizeof(P) >= 16) {
    FUSE_UPDATE("pmulhuw", x, y);
    return x;
  }
#endif
  using Wide = Part<unsigned, sizeof(P) / 2>;
  auto product = __builtin_convertvector(x, Wide) * __builtin_convertvector(y, Wide);
  return __builtin_convertvector(product >> 16, P);
}

#undef FUSE_UPDATE

#ifdef __AVX2__
// For 16 bytes or more, in lanes of 32 or 64 bits. A count beyond a lane leaves zero, as in NumPy.
template <bool Left, class P>
FUSE_FN P shift_out(P x, P counts) {
#define FUSE_SHIFT(left, size, instruction)           \
  if constexpr (Left == left && sizeof(x[0]) == size) \
    asm(instruction " %2, %1, %0" : "=v"(x) : "v"(x), "v"(counts));
  FUSE_SHIFT(true, 4, "vpsllvd")
  FUSE_SHIFT(true, 8, "vpsllvq")
  FUSE_SHIFT(false, 4, "vpsrlvd")
  FUSE_SHIFT(false, 8, "vpsrlvq")
#undef FUSE_SHIFT
  return x;
}
#endif

// Whether `saturating` takes a part: a sum or difference that stops at the limits of its lanes.
template <class P, class = void>
constexpr bool saturates = false;
#if FUSE_GCC_X86 || __has_builtin(__builtin_elementwise_add_sat)
template <class P>
constexpr bool saturates<P, decltype(void(P{}[0]))> =
    !FUSE_GCC_X86 || (sizeof(P) >= 16 && sizeof(P{}[0]) <= 2);
#endif

template <bool Add, class P>
FUSE_FN P saturating(P x, P y) {
#if FUSE_GCC_X86
#ifdef __AVX__
#define FUSE_SATURATE(name) asm("v" name " %2, %1, %0" : "=x"(x) : "x"(x), "x"(y))
#else
#define FUSE_SATURATE(name) asm(name " %1, %0" : "+x"(x) : "x"(y))
#endif
#define FUSE_LANE(T, suffix)                          \
  if constexpr (__is_same(decltype(lane_of(x)), T)) { \
    if constexpr (Add) FUSE_SATURATE("padd" suffix);  \
    if constexpr (!Add) FUSE_SATURATE("psub" suffix); \
  }
  FUSE_LANE(signed char, "sb")
  FUSE_LANE(unsigned char, "usb")
  FUSE_LANE(short, "sw")
  FUSE_LANE(unsigned short, "usw")
#undef FUSE_LANE
#undef FUSE_SATURATE
#elif __has_builtin(__builtin_elementwise_add_sat)
  x = Add ? __builtin_elementwise_add_sat(x, y) : __builtin_elementwise_sub_sat(x, y);
#endif
  return x;
}

}  // namespace fuse::target
