// The vendors' device libraries. The host's C library supplies the maths.
#pragma once

#include "abi.h"

#define SIM_UNARY(name) \
  double name(double);  \
  float name##f(float);
#define SIM_BINARY(name)       \
  double name(double, double); \
  float name##f(float, float);

// clang-format off
extern "C" {
SIM_UNARY(sqrt) SIM_UNARY(cbrt) SIM_UNARY(fabs)
SIM_UNARY(floor) SIM_UNARY(ceil) SIM_UNARY(trunc) SIM_UNARY(rint) SIM_UNARY(round)
SIM_UNARY(exp) SIM_UNARY(exp2) SIM_UNARY(expm1)
SIM_UNARY(log) SIM_UNARY(log2) SIM_UNARY(log10) SIM_UNARY(log1p)
SIM_UNARY(sin) SIM_UNARY(cos) SIM_UNARY(tan) SIM_UNARY(asin) SIM_UNARY(acos) SIM_UNARY(atan)
SIM_UNARY(sinh) SIM_UNARY(cosh) SIM_UNARY(tanh) SIM_UNARY(asinh) SIM_UNARY(acosh) SIM_UNARY(atanh)
SIM_UNARY(erf) SIM_UNARY(erfc) SIM_UNARY(lgamma) SIM_UNARY(tgamma)
SIM_BINARY(fmod) SIM_BINARY(pow) SIM_BINARY(hypot) SIM_BINARY(atan2)
SIM_BINARY(fmin) SIM_BINARY(fmax) SIM_BINARY(copysign) SIM_BINARY(nextafter)
double fma(double, double, double);
float fmaf(float, float, float);
double ldexp(double, int);
float ldexpf(float, int);
}
// clang-format on

inline double erfinv(double x) { return sim::sim_erfinv(x); }
inline float erfinvf(float x) { return sim::sim_erfinv(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }

inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return static_cast<unsigned __int128>(x) * y >> 64;
}
