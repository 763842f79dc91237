// The CPU's instructions that convert lanes to another size.
#pragma once

#include "target/cpu_parts.h"

namespace fuse::target {

// C's conversion of lanes `First` onwards of `x` to a type that is no narrower.
template <class To, int First, class From>
FUSE_FN To extend(From x) {
  using T = decltype(lane_of(x));
  using R = decltype(lane_of(To{}));
  constexpr int lanes = sizeof(To) / sizeof(R);
#if FUSE_GCC_X86
  if constexpr (sizeof(R) > sizeof(T)) {
    constexpr int bytes = lanes * sizeof(T);
    auto in = slice<Part<T, (bytes < 16 ? 16 : bytes) / sizeof(T)>, First * sizeof(T)>(x);
#ifdef __AVX2__
    Part<R, (sizeof(To) < 16 ? 16 : sizeof(To)) / sizeof(R)> out;
#define FUSE_EXTEND(From, condition, instruction)     \
  if constexpr (__is_same(T, From) && condition) {    \
    asm(instruction " %1, %0" : "=v"(out) : "v"(in)); \
    return resized<To>(out);                          \
  }
#define FUSE_EXTEND_INTEGER(From, size, suffix)                              \
  FUSE_EXTEND(signed From, !is_float && sizeof(R) == size, "vpmovsx" suffix) \
  FUSE_EXTEND(unsigned From, !is_float && sizeof(R) == size, "vpmovzx" suffix)
    constexpr bool is_float = __is_same(R, double);
    FUSE_EXTEND_INTEGER(char, 2, "bw")
    FUSE_EXTEND_INTEGER(char, 4, "bd")
    FUSE_EXTEND_INTEGER(char, 8, "bq")
    FUSE_EXTEND_INTEGER(short, 4, "wd")
    FUSE_EXTEND_INTEGER(short, 8, "wq")
    FUSE_EXTEND_INTEGER(int, 8, "dq")
    FUSE_EXTEND(int, is_float, "vcvtdq2pd")
    FUSE_EXTEND(float, is_float, "vcvtps2pd")
#if FUSE_HAS_WIDE_CASTS
    FUSE_EXTEND(unsigned, is_float, "vcvtudq2pd")
    FUSE_EXTEND(float, __is_same(R, long long), "vcvttps2qq")
#endif
#undef FUSE_EXTEND_INTEGER
#undef FUSE_EXTEND
#endif
    // Doubling a whole register is the one form that GCC does not take apart.
    if constexpr (sizeof(R) == 2 * sizeof(T) && bytes < 16) {
      auto wide = __builtin_convertvector(in, Part<R, 16 / sizeof(T)>);
      return resized<To>(__builtin_bit_cast(Pair<Part<R, 16 / sizeof(R)>>, wide).low);
    } else if constexpr (sizeof(R) > 2 * sizeof(T)) {
      using Twice = decltype(twice(T{}));
      return extend<To, 0>(extend<Part<Twice, lanes>, 0>(in));
    }
  }
#elif FUSE_GCC_ARM
  if constexpr (sizeof(R) > sizeof(T)) {
    // Each instruction doubles the lanes of the lower or the upper half of a register.
    constexpr int half = 8 / sizeof(T);
    Part<decltype(twice(T{})), half> wide;
#define FUSE_DOUBLE(From, instruction, to, lower, upper)            \
  if constexpr (__is_same(T, From) && First < half)                 \
    asm(instruction " %0." to ", %1." lower : "=w"(wide) : "w"(x)); \
  if constexpr (__is_same(T, From) && First >= half)                \
    asm(instruction "2 %0." to ", %1." upper : "=w"(wide) : "w"(x));
    FUSE_DOUBLE(signed char, "sxtl", "8h", "8b", "16b")
    FUSE_DOUBLE(unsigned char, "uxtl", "8h", "8b", "16b")
    FUSE_DOUBLE(short, "sxtl", "4s", "4h", "8h")
    FUSE_DOUBLE(unsigned short, "uxtl", "4s", "4h", "8h")
    FUSE_DOUBLE(int, "sxtl", "2d", "2s", "4s")
    FUSE_DOUBLE(unsigned, "uxtl", "2d", "2s", "4s")
    FUSE_DOUBLE(float, "fcvtl", "2d", "2s", "4s")
#undef FUSE_DOUBLE
    return extend<To, First % half>(wide);
  }
#endif
  return __builtin_convertvector((slice<Part<T, lanes>, First * sizeof(T)>(x)), To);
}

// The conversion of two registers into one whose lanes are half the size.
template <class To, bool IsMask, class From>
FUSE_FN To pack(From low, From high) {
  using T = decltype(lane_of(low));
  using R [[maybe_unused]] = decltype(lane_of(To{}));
#if FUSE_GCC_X86
  constexpr bool words = __is_same(T, long long) || __is_same(T, unsigned long long);
  if constexpr (!__is_same(T, double) && !__is_same(R, float)) {
    using Floats = Part<float, sizeof(From) / 4>;
    using Ints = Part<int, sizeof(From) / 4>;
    using Shorts = Part<short, sizeof(From) / 2>;
    if constexpr (!IsMask && !words) {
      // Packing saturates, so each lane is first made its own low half, with that half's sign.
      using Signed = decltype(low < high);
      constexpr int half = 4 * sizeof(T);
      low = (From)((Signed)(low << half) >> half);
      high = (From)((Signed)(high << half) >> half);
    }
    if constexpr (sizeof(From) == 16) {
      if constexpr (words) return (To)__builtin_ia32_shufps((Floats)low, (Floats)high, 0x88);
      if constexpr (sizeof(T) == 4) return (To)__builtin_ia32_packssdw128((Ints)low, (Ints)high);
      return (To)__builtin_ia32_packsswb128((Shorts)low, (Shorts)high);
#if FUSE_VECTOR_BYTES == 32
    } else {
      // These work on each 16 bytes apart, which leaves the middle quarters swapped.
      auto ordered = [](auto x) FUSE_INLINE {
        return (To)__builtin_ia32_permdi256((Part<long long, 4>)x, 0xd8);
      };
      if constexpr (words)
        return ordered(__builtin_ia32_shufps256((Floats)low, (Floats)high, 0x88));
      if constexpr (sizeof(T) == 4)
        return ordered(__builtin_ia32_packssdw256((Ints)low, (Ints)high));
      return ordered(__builtin_ia32_packsswb256((Shorts)low, (Shorts)high));
#elif FUSE_VECTOR_BYTES == 64
    } else if constexpr (words) {
      return (To)__builtin_shufflevector((Ints)low, (Ints)high, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18,
                                         20, 22, 24, 26, 28, 30);
    } else {
      Part<long long, 8> mixed;  // eight bytes of `low` and of `high` in turn
      if constexpr (sizeof(T) == 4)
        asm("vpackssdw %2, %1, %0" : "=v"(mixed) : "v"(low), "v"(high));
      else
        asm("vpacksswb %2, %1, %0" : "=v"(mixed) : "v"(low), "v"(high));
      return (To)__builtin_shufflevector(mixed, mixed, 0, 2, 4, 6, 1, 3, 5, 7);
#endif
    }
  } else if constexpr (sizeof(From) == 64) {
    // GCC would pass the pair below through the stack.
    auto first = __builtin_convertvector(low, Part<R, 8>);
    To both;
    asm("vinsertf64x4 $1, %2, %g1, %0"
        : "=v"(both)
        : "v"(first), "v"(__builtin_convertvector(high, Part<R, 8>)));
    return both;
  }
#elif FUSE_GCC_ARM
  To both;
  if constexpr (!__is_same(R, float) && __is_same(T, double)) {
    using Words = Part<long long, 2>;
    return pack<To, IsMask>(__builtin_convertvector(low, Words),
                            __builtin_convertvector(high, Words));
  } else if constexpr (__is_same(T, double)) {
    asm("fcvtn %0.2s, %1.2d\n\tfcvtn2 %0.4s, %2.2d" : "=&w"(both) : "w"(low), "w"(high));
    return both;
  } else if constexpr (!__is_same(R, float)) {
    if constexpr (sizeof(R) == 1)
      asm("uzp1 %0.16b, %1.16b, %2.16b" : "=w"(both) : "w"(low), "w"(high));
    if constexpr (sizeof(R) == 2)
      asm("uzp1 %0.8h, %1.8h, %2.8h" : "=w"(both) : "w"(low), "w"(high));
    if constexpr (sizeof(R) == 4)
      asm("uzp1 %0.4s, %1.4s, %2.4s" : "=w"(both) : "w"(low), "w"(high));
    return both;
  }
#endif
  using Both = Part<T, 2 * sizeof(From) / sizeof(T)>;
  return __builtin_convertvector(__builtin_bit_cast(Both, Pair<From>{low, high}), To);
}

// The conversion of one part to lanes of half the size.
template <class To, bool IsMask, class From>
FUSE_FN To narrow(From x) {
#if FUSE_GCC_X86 && FUSE_VECTOR_BYTES <= 32
  using Half = Part<decltype(lane_of(x)), 16 / sizeof(x[0])>;
  using Out = Part<decltype(lane_of(To{})), 32 / sizeof(x[0])>;
  if constexpr (sizeof(x) <= 16) {
    return resized<To>(pack<Out, IsMask>(resized<Half>(x), resized<Half>(x)));
  } else if constexpr (!__is_same(decltype(lane_of(x)), double)) {
    return pack<Out, IsMask>(slice<Half, 0>(x), slice<Half, 16>(x));
  }
#endif
  return __builtin_convertvector(x, To);
}

#if FUSE_HAS_HALF
// Between a part of floats and as many float16 bit patterns. The instructions take 4 or more.
template <class Floats, class Halves>
FUSE_FN Floats widen_halves(Halves x) {
  constexpr int lanes = sizeof(x) / 2;
  Part < float, lanes<4 ? 4 : lanes> result;
#ifdef __aarch64__
  asm("fcvtl %0.4s, %1.4h" : "=w"(result) : "w"(resized<Part<short, 4>>(x)));
#else
  asm("vcvtph2ps %1, %0" : "=x"(result) : "x"(resized < Part<short, lanes<8 ? 8 : lanes>>(x)));
#endif
  return resized<Floats>(result);
}

template <class Halves, class Floats>
FUSE_FN Halves narrow_to_halves(Floats x) {
  constexpr int lanes = sizeof(x) / 4;
  Part < short, lanes<8 ? 8 : lanes> result;
#ifdef __aarch64__
  asm("fcvtn %0.4h, %1.4s" : "=w"(result) : "w"(resized<Part<float, 4>>(x)));
#else
  asm("vcvtps2ph $0, %1, %0" : "=x"(result) : "x"(resized < Part<float, lanes<4 ? 4 : lanes>>(x)));
#endif
  return resized<Halves>(result);
}
#endif

}  // namespace fuse::target
