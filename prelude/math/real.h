// Transcendental functions of f32 and f64 lanes: the vendor's on a GPU, and inlined SIMD code on
// the CPU. There a lane's bits depend on nothing but its operands, whichever path its neighbours
// take.
#pragma once

#include "values/complex.h"

#if FUSE_GPU
#include "math/gpu_power.h"
#define FUSE_MATH_CALL(name, vendor, ...) \
  map_lanes([](auto... s) FUSE_INLINE { return target::vendor(s...); }, __VA_ARGS__)
#else
#include "math/tools.h"
#include "math/series.h"
#include "math/exp.h"
#include "math/log.h"
#include "math/power.h"
#include "math/trig.h"
#include "math/special.h"
#define FUSE_MATH_CALL(name, vendor, ...) simd_math::name(__VA_ARGS__)
#endif

// A kernel with many calls compiles far sooner with one copy of each function.
#ifdef FUSE_OUTLINE_MATH
#define FUSE_MATH_FN FUSE_NOINLINE
#else
#define FUSE_MATH_FN FUSE_FN
#endif

namespace fuse::real_math {

#define FUSE_UNARY(name, vendor)                    \
  template <class T, int N>                         \
  FUSE_MATH_FN Vec<T, N> name(const Vec<T, N>& x) { \
    return FUSE_MATH_CALL(name, vendor, x);         \
  }
#define FUSE_BINARY(name, vendor)                                       \
  template <class T, int N>                                             \
  FUSE_MATH_FN Vec<T, N> name(const Vec<T, N>& x, const Vec<T, N>& y) { \
    return FUSE_MATH_CALL(name, vendor, x, y);                          \
  }

FUSE_UNARY(exp, exp)
FUSE_UNARY(exp2, exp2)
FUSE_UNARY(expm1, expm1)
FUSE_UNARY(log, log)
FUSE_UNARY(log2, log2)
FUSE_UNARY(log10, log10)
FUSE_UNARY(log1p, log1p)
FUSE_BINARY(power, pow)
FUSE_UNARY(cbrt, cbrt)
FUSE_BINARY(hypot, hypot)
FUSE_UNARY(sin, sin)
FUSE_UNARY(cos, cos)
FUSE_UNARY(tan, tan)
FUSE_UNARY(arcsin, asin)
FUSE_UNARY(arccos, acos)
FUSE_UNARY(arctan, atan)
FUSE_BINARY(arctan2, atan2)
FUSE_UNARY(sinh, sinh)
FUSE_UNARY(cosh, cosh)
FUSE_UNARY(tanh, tanh)
FUSE_UNARY(arcsinh, asinh)
FUSE_UNARY(arccosh, acosh)
FUSE_UNARY(arctanh, atanh)
FUSE_UNARY(erf, erf)
FUSE_UNARY(erfc, erfc)
FUSE_UNARY(erfinv, erfinv)
FUSE_UNARY(gammaln, lgamma)

// One exponent for every element.
template <class T, int N>
FUSE_MATH_FN Vec<T, N> power(const Vec<T, N>& x, T y) {
  const bool quick = (target::rint(y + y) == y + y) & (y != 0) & (y * y <= 32 * 32);
#if FUSE_GPU
  auto one = [&](T base) FUSE_INLINE {
    const T result = quick ? gpu_math::multiplied_power(base, int(y + y)) : not_a_number<T>();
    return result == result ? result : target::pow(base, y);
  };
  return map_lanes(one, x);
#else
  Vec<T, N> result{};
  if (quick) {
    result = simd_math::multiplied_power(x, int(y + y));
    if (!FUSE_RARELY(result != result)) return result;
  }
  auto general = simd_math::power(x, splat<N>(y));
  return __builtin_expect(quick, 0) ? where(result != result, general, result) : general;
#endif
}

// The log of a sum of two powers of e, or of 2.
template <bool Binary, class T, int N>
FUSE_MATH_FN Vec<T, N> log_of_sum(const Vec<T, N>& x, const Vec<T, N>& y) {
  constexpr double ln2 = 0.6931471805599453;
  auto swap = x < y;
  auto large = where(swap, y, x), small = where(swap, x, y);
  auto gap = where(x == y, 0, small - large);
  // The exponential magnifies the rounding error of `gap`, so that is put back.
  auto moved = gap - small, lost = (small - (gap - moved)) - (large + moved);
  lost = where(fabs(lost) < 1, lost, 0);
  if constexpr (Binary) {
    auto ratio = real_math::exp2(gap);
    constexpr T log2_e = 1.4426950408889634,
                log2_e_low = sizeof(T) == 4 ? 1.925963e-8 : 2.03553e-17;
    auto rest = real_math::log1p(fma(ratio, lost * ln2, ratio));
    return large + where(x == y, 1, fma(rest, log2_e, rest * log2_e_low));
  } else {
    auto ratio = real_math::exp(gap);
    return large + where(x == y, ln2, real_math::log1p(fma(ratio, lost, ratio)));
  }
}

template <class T, int N>
FUSE_FN Vec<T, N> logaddexp(const Vec<T, N>& x, const Vec<T, N>& y) {
  return log_of_sum<false>(x, y);
}

template <class T, int N>
FUSE_FN Vec<T, N> logaddexp2(const Vec<T, N>& x, const Vec<T, N>& y) {
  return log_of_sum<true>(x, y);
}

#undef FUSE_BINARY
#undef FUSE_UNARY
#undef FUSE_MATH_CALL

}  // namespace fuse::real_math
