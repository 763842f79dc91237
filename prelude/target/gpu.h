// The device library functions that CUDA and HIP spell alike. Only their two headers include this.
#pragma once

namespace fuse::target {

FUSE_FN float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
FUSE_FN double fma(double a, double b, double c) { return ::fma(a, b, c); }
FUSE_FN float ldexp(float x, int n) { return ::ldexpf(x, n); }
FUSE_FN double ldexp(double x, int n) { return ::ldexp(x, n); }

#define FUSE_UNARY(name)                               \
  FUSE_FN float name(float x) { return ::name##f(x); } \
  FUSE_FN double name(double x) { return ::name(x); }
FUSE_UNARY(sqrt)
FUSE_UNARY(floor)
FUSE_UNARY(ceil)
FUSE_UNARY(trunc)
FUSE_UNARY(rint)
FUSE_UNARY(exp)
FUSE_UNARY(exp2)
FUSE_UNARY(expm1)
FUSE_UNARY(log)
FUSE_UNARY(log2)
FUSE_UNARY(log10)
FUSE_UNARY(log1p)
FUSE_UNARY(cbrt)
FUSE_UNARY(sin)
FUSE_UNARY(cos)
FUSE_UNARY(tan)
FUSE_UNARY(asin)
FUSE_UNARY(acos)
FUSE_UNARY(atan)
FUSE_UNARY(sinh)
FUSE_UNARY(cosh)
FUSE_UNARY(tanh)
FUSE_UNARY(asinh)
FUSE_UNARY(acosh)
FUSE_UNARY(atanh)
FUSE_UNARY(erf)
FUSE_UNARY(erfc)
FUSE_UNARY(erfinv)
FUSE_UNARY(lgamma)
#undef FUSE_UNARY

#define FUSE_BINARY(name)                                          \
  FUSE_FN float name(float x, float y) { return ::name##f(x, y); } \
  FUSE_FN double name(double x, double y) { return ::name(x, y); }
FUSE_BINARY(fmod)
FUSE_BINARY(pow)
FUSE_BINARY(hypot)
FUSE_BINARY(atan2)
#undef FUSE_BINARY

FUSE_FN unsigned mul_high(unsigned x, unsigned y) { return __umulhi(x, y); }
FUSE_FN unsigned long long mul_high(unsigned long long x, unsigned long long y) {
  return __umul64hi(x, y);
}
FUSE_FN int popcount(unsigned x) { return __popc(x); }
FUSE_FN int popcount(unsigned long long x) { return __popcll(x); }
FUSE_FN int leading_zeros(unsigned x) { return __clz(int(x)); }
FUSE_FN int leading_zeros(unsigned long long x) { return __clzll((long long)x); }

// Each takes the types that both vendors have it for, and gives the old value.
#define FUSE_ATOMIC(name, builtin)     \
  template <class T, class... U>       \
  FUSE_FN T name(T* address, U... x) { \
    return ::builtin(address, x...);   \
  }
FUSE_ATOMIC(atomic_add, atomicAdd)
FUSE_ATOMIC(atomic_min, atomicMin)
FUSE_ATOMIC(atomic_max, atomicMax)
FUSE_ATOMIC(atomic_and, atomicAnd)
FUSE_ATOMIC(atomic_or, atomicOr)
FUSE_ATOMIC(atomic_xor, atomicXor)
FUSE_ATOMIC(atomic_exchange, atomicExch)
FUSE_ATOMIC(atomic_compare_exchange, atomicCAS)
#undef FUSE_ATOMIC

FUSE_FN void fence() { __threadfence(); }

}  // namespace fuse::target
