// Takes the place of prelude/target/cuda_narrow.h and target/hip_narrow.h. Each function does what
// its instruction is documented to, by other means than the prelude's portable form.
#pragma once

#define FUSE_HAS_DOT4 1
#define FUSE_HAS_BF16 (__CUDA_ARCH__ >= 800)
#define FUSE_HAS_FP8 (__CUDA_ARCH__ >= 890)

namespace fuse::target {

template <class P>
constexpr bool saturates = sizeof(P) == 4;

template <bool Add, class P>
inline P saturating(P x, P y) {
  long long exact = Add ? (long long)x + y : (long long)x - y;
  long long least = P(-1) < 0 ? -(1ll << 31) : 0, most = least + 0xffffffff;
  return exact < least ? least : exact > most ? most : exact;
}

template <class P>
inline P dot4(P x, P y, P total) {
  auto byte = [](P word, int i) -> long long {
    return P(-1) < 0 ? (signed char)(word >> 8 * i) : (unsigned char)(word >> 8 * i);
  };
  for (int i = 0; i < 4; ++i) total = P(total + byte(x, i) * byte(y, i));
  return total;
}

// The code nearest to `x` that is at most `largest`; the next bit up is the sign.
inline unsigned nearest_code(float x, int mantissa, int bias, int bits, unsigned largest) {
  unsigned sign = 1u << (bits - 1), code = largest;
  if (x != x) return sign - 1;
  if (!__builtin_isinf(x)) {
    double size = __builtin_fabs(x);
    int exponent = size < __builtin_ldexp(1, 1 - bias) ? 1 - bias : __builtin_ilogb(size);
    unsigned steps = __builtin_rint(__builtin_ldexp(size, mantissa - exponent));
    code = ((exponent + bias - 1) << mantissa) + steps;
  }
  return (code < largest ? code : largest) | (__builtin_signbit(x) ? sign : 0);
}

inline unsigned short float_to_bf16(float x) { return nearest_code(x, 7, 127, 16, 0x7f80); }

template <int ExponentBits>
inline unsigned char float_to_fp8(float x) {
  return ExponentBits == 4 ? nearest_code(x, 3, 7, 8, 0x7e) : nearest_code(x, 2, 15, 8, 0x7b);
}

inline unsigned short e4m3_to_half(unsigned short code) {
  int exponent = code >> 3 & 15, mantissa = code & 7;
  if ((code & 0x7f) == 0x7f) return 0x7fff;
  double size = __builtin_ldexp(exponent ? 8 + mantissa : 2 * mantissa, exponent - 10);
  return sim::sim_double_to_half(code & 0x80 ? -size : size);
}

}  // namespace fuse::target
