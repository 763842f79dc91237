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
#if defined(__F16C__) || defined(__aarch64__)
#define FUSE_HAS_HALF 1
#else
#define FUSE_HAS_HALF 0
#endif

// Some GPUs have instructions for these; see target/cuda_narrow.h.
#define FUSE_HAS_DOT4 0
#define FUSE_HAS_BF16 0
#define FUSE_HAS_FP8 0

// Clang lowers generic vector code well. GCC needs the instruction named.
#if defined(__x86_64__) && !defined(__clang__)
#define FUSE_GCC_X86 1
#else
#define FUSE_GCC_X86 0
#endif
#if defined(__aarch64__) && !defined(__clang__)
#define FUSE_GCC_ARM 1
#else
#define FUSE_GCC_ARM 0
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
