// Powers and roots on the CPU.
#pragma once

#include "values/complex.h"
#include "math/exp.h"
#include "math/log.h"

namespace fuse::simd_math {

// x^y for any operands, given `size` = |x|^y where x is finite and not zero and y is finite.
template <class V>
FUSE_FN V signed_power(const V& x, const V& y, const V& size) {
  V base = fabs(x), half = y * 0.5;
  auto whole = rint(y) == y;
  auto extreme = (base == 0) | (base == inf<V>) | (fabs(y) == inf<V>);
  V result = where(extreme, where((base > 1) ^ (y < 0), inf<V>, 0), size);
  result = where(whole & (rint(half) != half), copysign(result, x), result);
  result = where(((x < 0) & ~whole & ~extreme) | (x != x) | (y != y), nan<V>, result);
  return where((y == 0) | (x == 1) | ((x == -1) & extreme), 1, result);
}

template <class V>
FUSE_FN V power_from_parts(const LogParts<V>& x, const V& y) {
  auto logarithm = long_log(x);
  auto product = long_product(logarithm.high, y);
  return long_exp(Long<V>{product.high, fma(logarithm.low, y, product.low)});
}

template <int N>
FUSE_FN Vec<f64, N> power(const Vec<f64, N>& x, const Vec<f64, N>& y) {
  using V = Vec<f64, N>;
  auto careful = [](const V& a, const V& b, V size) FUSE_INLINE {
    auto tiny = (fabs(a) < smallest_normal<V>)&(a != 0);
    return signed_power(a, b, FUSE_PATCHED_BY_LIBM(pow, size, tiny, fabs(a), b));
  };
  V size = power_from_parts(log_parts(fabs(x)), y);
  auto usual = (x >= smallest_normal<V>)&(x < inf<V>)&(fabs(y) < inf<V>);
  return patched(size, ~usual, careful, x, y, size);
}

// Works in f64, so a result that f32 can hold is exact.
template <int N>
FUSE_FN Vec<f32, N> wide_power(const Vec<f32, N>& x, const Vec<f32, N>& y) {
  using V = Vec<f32, N>;
  using W = Vec<f64, N>;
  auto parts = log_parts(x);
  bool usual = !any(not_positive_normal(x) | beyond(y * (fabs(parts.k) + 1), 1000));
  if (!usual) parts = careful_log_parts(fabs(x));
  W f = cast<f64>(parts.f), s = f / (f + 2);
  W exponent = fma(s, short_log2_series(s * s), cast<f64>(parts.k)) * cast<f64>(y);
  if (!usual) exponent = at_least(at_most(exponent, 200), -200);
  W rounded = exponent + rounder<W>, r = exponent - (rounded - rounder<W>);
  V size = cast<f32>(scaled(fma(short_exp2_series(r), r, 1), rounded));
  if (usual) return size;
  return signed_power(x, y, size);
}

// f32 alone is precise enough for a small exponent. One with few bits, such as 3 or 1.5, may have
// an exact result, and takes the wide path.
template <int N>
FUSE_FN Vec<f32, N> power(const Vec<f32, N>& x, const Vec<f32, N>& y) {
  using V = Vec<f32, N>;
  auto wide = beyond(y, 8) | (bits_of(y) << 20 == 0);
  auto widely = [](const V& a, const V& b) FUSE_INLINE { return wide_power(a, b); };
  if (!FUSE_HAS_FMA || all(wide)) return out_of_line(widely, x, y);
  auto [k, f] = log_parts(x);
  auto [s, u] = log_term(f);
  // The whole part comes from a rough logarithm, and need not wait for the division.
  V rounded = fma(y, fma(f, fma(f, -0.6991, 1.4831), k), rounder<V>), n = rounded - rounder<V>;
  V high = y * log2_e, low = fma(y, log2_e_low<V>, fma(y, log2_e, -high));
  V r = fma(-high * s, u, fma(low, f, fma(high, f, fma(y, k, -n))));
  auto zero = x == 0;
  V result = scaled(fma(exp2_series(r), r, 1), rounded);
  result = where(zero, where(y < 0, inf<V>, 0), result);
  wide = wide | (~zero & (not_positive_normal(x) | beyond(n, 125)));
  return patched(result, wide, widely, x, y);
}

// x to a whole or half-whole power of size 1/2 or more, by repeated squaring at twice the
// precision. A lane whose result is NaN needs the general method.
template <int N>
FUSE_FN Vec<f32, N> multiplied_power(const Vec<f32, N>& x, int halves) {
  const int size = __builtin_abs(halves), count = size / 2;
  const auto base = cast<f64>(x);
  auto result = like<Vec<f64, N>>(1);
  if (count) result = base;
  for (int bit = 30 - __builtin_clz(count | 1); bit >= 0; --bit) {
    result = result * result;
    if (count >> bit & 1) result = result * base;
  }
  if (size & 1) result = result * fuse::sqrt(base);
  if (halves < 0) result = 1 / result;
  return size & 1 ? fabs(cast<f32>(result)) : cast<f32>(result);  // for the root of -0
}

template <int N>
FUSE_FN Vec<f64, N> multiplied_power(const Vec<f64, N>& x, int halves) {
  using V = Vec<f64, N>;
  const int size = __builtin_abs(halves), count = size / 2;
  Long<V> result{count ? x : like<V>(1), like<V>(0)};
  auto multiply = [&](const V& factor, const V& rest) FUSE_INLINE {
    auto product = long_product(result.high, factor);
    result = {product.high, product.low + rest};
  };
  for (int bit = 30 - __builtin_clz(count | 1); bit >= 0; --bit) {
    multiply(result.high, (result.high + result.high) * result.low);
    if (count >> bit & 1) multiply(x, result.low * x);
  }
  if (size & 1) {
    V root = fuse::sqrt(x), low = residual(root, -root, x) / (root + root);
    multiply(root, fma(result.high, low, result.low * root));
  }
  // Further out, the low parts underflow or the result is not finite.
  auto usual = ~beyond(result.high, 0x1p900) & (fabs(result.high) > 0x1p-900);
  if (size == 1) usual = usual & (x > 0x1p-900);
  if (halves < 0) {
    V inverse = 1 / result.high;
    V error = fma(-inverse, result.low, residual(-inverse, result.high, like<V>(1)));
    return where(usual, fma(inverse, error, inverse), nan<V>);
  }
  V zero = size & 1 ? like<V>(0) : result.high;
  return where(usual, result.high + result.low, where(x == 0, zero, nan<V>));
}

// For zero, and sizes well inside the normal range.
template <class V>
FUSE_FN V bounded_cbrt(const V& size) {
  // A float's bits are nearly its logarithm, so a third of them gives 1 / cbrt to within 4%.
  using T = ElementOf<V>;
  constexpr int half = 4 * sizeof(T);
  constexpr T unit = 1 << (FormatOf<V>::mantissa - half);
  V top = reinterpret<T>(bits_of(size) >> half | bits_of(like<V>(rounder<V>))) - rounder<V>;
  V guess = fma(top, -1.0 / 3, rounder<V> + unit * T(FormatOf<V>::bias * 4.0 / 3 - 0.066));
  V inverse = reinterpret<T>(bits_of(guess) << half);
  V error = 1 - size * inverse * inverse * inverse;
  inverse = fma(inverse * error, polynomial(error, 1.0 / 3, 2.0 / 9, 14.0 / 81), inverse);
  if constexpr (!is_single<V>) {
    inverse = fma(inverse * (1.0 / 3), 1 - size * inverse * (inverse * inverse), inverse);
  }
  V slope = inverse * inverse, root = size * slope;
  return fma(residual(root * root, root, -size), slope * (-1.0 / 3), root);
}

template <class V>
FUSE_FN V cbrt(const V& x) {
  auto rescaled = [](const V& v) FUSE_INLINE {
    constexpr auto step = by_type<V>(0x1p20, 0x1p40);
    V scale = where(v < 1, step, 1 / step);
    return where(v == inf<V>, v, bounded_cbrt(v * (scale * scale * scale)) / scale);
  };
  V size = fabs(x);
  auto tiny = (size < by_type<V>(0x1p-90, 0x1p-960)) & (size != 0);
  auto rare = tiny | (size > by_type<V>(0x1p120, 0x1p1000));
  return copysign(patched(bounded_cbrt(size), rare, rescaled, size), x);
}

template <class V>
FUSE_FN V hypot(const V& x, const V& y) {
  if constexpr (is_single<V>) {
    auto a = cast<f64>(x), b = cast<f64>(y);
    return where(isinf(x) | isinf(y), inf<V>, cast<f32>(fuse::sqrt(fma(a, a, b * b))));
  } else {
    V sum = fma(x, x, y * y);
    auto rare = ~(sum < inf<V>) | ((sum < 0x1p-960) & ((x != 0) | (y != 0)));
    return FUSE_PATCHED_BY_LIBM(hypot, fuse::sqrt(sum), rare, x, y);
  }
}

}  // namespace fuse::simd_math
