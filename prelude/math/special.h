// Error functions and the log of the gamma function on the CPU.
#pragma once

#include "math/exp.h"
#include "math/log.h"

namespace fuse::simd_math {

template <class V>
FUSE_FN V erf(const V& x) {
  V size = at_most(fabs(x), by_type<V>(4, 6));
  auto [rounded, r] = exp_parts(erf_tail_series(size - 1));
  V far = 1 - scaled(small_expm1(r) + 1, rounded);
  return flip(where(size > 1, far, fma(size, erf_series(size * size), size)), sign_of(x));
}

template <class V>
FUSE_FN V erfc(const V& x) {
  V size = at_most(fabs(x), by_type<V>(10.3, 27.7));
  V gaussian = long_exp(long_product(size, -size));
  V excess = erfc_series((size - 3) / (size + 3));
  // Near zero, 1 - erf is the more accurate.
  V near = 1 - fma(size, erf_series(size * size), size);
  V tail = where(size < 0.5, near, fma(gaussian, excess, gaussian) / fma(size, 2, 1));
  return where(x < 0, 2 - tail, tail);
}

template <class V>
FUSE_FN V erfinv(const V& x) {
  auto far = [](const V& size, const V& w) FUSE_INLINE {
    V root = fuse::sqrt(w), edge = where(size == 1, inf<V>, nan<V>);
    return where(size < 1, root + erfinv_tail_series(4 / root - 1), edge);
  };
  V size = fabs(x), w = -natural_log(log_parts(fma(1 - size, size, 1 - size)));
  V rest = fma(w, erfinv_series(w - 3), by_type<V>(-2.66232e-8, -3.8332932499128993e-17));
  V result = fma(size, 0.886226925452758, size * rest);
  return copysign(patched(result, (w > 6) | (size >= 1), far, size, w), x);
}

template <class V>
FUSE_FN V gammaln(const V& x) {
  if constexpr (is_single<V>) {
    return cast<f32>(simd_math::gammaln(cast<f64>(x)));
  } else {
    // The recurrence moves x to z in [1, 2.5], and gathers its factors for one logarithm.
    V z = x, factors = like<V>(1);
    _Pragma("GCC unroll 1") for (int i = 0; i < 5; ++i) {
      auto above = z > 2.5;
      z = where(above, z - 1, z);
      factors = where(above, factors * z, factors);
    }
    auto below = x < 1, far = x > 7.5;
    auto logarithm = long_log(log_parts(where(below | far, x, factors)));
    V offset = where(below, x, z - 1), zeros = residual(offset, offset, -offset);
    auto sign = sign_of(x - 1);
    V near = fma(zeros, gammaln_series(offset - 0.75), flip(logarithm.low, sign));
    near = near + flip(logarithm.high, sign);
    V inverse = 1 / x, rest = fma(inverse, stirling_series(inverse * inverse), 0.4189385332046727);
    V stirling = fma(x - 0.5, logarithm.high - 1, fma(x - 0.5, logarithm.low, rest));
    // The C library's double version is up to 5 units off for negative x.
    return FUSE_PATCHED_BY_LIBM(lgammal, where(far, stirling, near), not_positive_normal(x), x);
  }
}

}  // namespace fuse::simd_math
