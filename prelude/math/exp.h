// Exponentials and hyperbolic functions on the CPU.
#pragma once

#include "math/series.h"

namespace fuse::simd_math {

// Up to this size of argument, exp is a normal number.
template <class V>
constexpr ElementOf<V> exp_limit = by_type<V>(86, 707);

// x as n log(2) + r, with `rounded` = n + rounder.
template <class V>
struct ExpParts {
  V rounded, r;
};

template <class V>
FUSE_FN ExpParts<V> exp_parts(const V& x) {
  V rounded = fma(x, log2_e, rounder<V>), n = rounded - rounder<V>;
  return {rounded, fma(n, -ln2_low<V>, fma(n, -ln2_high<V>, x))};
}

template <class V>
FUSE_FN V small_expm1(const V& r) {
  return fma(r * r, exp_series(r), r);
}

// `scaled`, for any n. While x, the exponential's argument, is within `limit` the result is
// normal. Underflow is common (masked softmax, Gaussian tails), so this makes no call.
template <class V>
FUSE_FN V scaled_safely(const V& mantissa, const V& rounded, const V& x, ElementOf<V> limit) {
  V result = scaled(mantissa, rounded);
  if (FUSE_RARELY(beyond(x, limit))) {
    constexpr auto huge = by_type<V>(0x1p127, 0x1p1023);
    V half = fma(rounded - rounder<V>, 0.5, rounder<V>);
    // Far out these factors are noise, which could be subnormal and so slow to multiply.
    auto far = beyond(x, limit * 1.5f);
    result = where(far, at_least(x, 0), scaled(mantissa, half)) *
             where(far, huge, scaled(like<V>(1), (rounded - half) + rounder<V>));
  }
  return result;
}

template <class V>
FUSE_FN V exp(const V& x) {
  auto [rounded, r] = exp_parts(x);
  return scaled_safely(small_expm1(r) + 1, rounded, x, exp_limit<V>);
}

// exp of a sum, to little more than half a unit in the last place.
template <class V>
FUSE_FN V long_exp(const Long<V>& x) {
  V rounded = fma(x.high, log2_e, rounder<V>), n = rounded - rounder<V>;
  auto r = ordered_sum(fma(n, -ln2_high<V>, x.high), fma(n, -ln2_low<V>, x.low));
  auto head = ordered_sum(like<V>(1), r.high);
  V tail = fma(r.high * r.high, exp_series(r.high), fma(r.low, head.high, head.low));
  return scaled_safely(head.high + tail, rounded, x.high, exp_limit<V>);
}

template <class V>
FUSE_FN V exp2(const V& x) {
  V rounded = x + rounder<V>, r = x - (rounded - rounder<V>);
  return scaled_safely(fma(exp2_series(r), r, 1), rounded, x, by_type<V>(125, 1021));
}

// For |x| up to exp_limit.
template <class V>
FUSE_FN V bounded_expm1(const V& x) {
  auto [rounded, r] = exp_parts(x);
  V scale = scaled(like<V>(1), rounded);
  return fma(small_expm1(r), scale, scale - 1);
}

template <class V>
FUSE_FN V expm1(const V& x) {
  V result = copysign(bounded_expm1(at_least(x, -50)), x);
  return FUSE_PATCHED_BY_LIBM(expm1, result, x > exp_limit<V>, x);
}

template <class V>
FUSE_FN V sinh(const V& x) {
  V size = fabs(x), e = bounded_expm1(size);
  V result = copysign((e + e / (e + 1)) * 0.5, x);
  return FUSE_PATCHED_BY_LIBM(sinh, result, size > exp_limit<V>, x);
}

template <class V>
FUSE_FN V cosh(const V& x) {
  V size = fabs(x);
  auto [rounded, r] = exp_parts(size);
  V e = (small_expm1(r) + 1) * scaled(like<V>(1), rounded);
  return FUSE_PATCHED_BY_LIBM(cosh, at_least(fma(e, 0.5, 0.5 / e), 1), size > exp_limit<V>, x);
}

template <class V>
FUSE_FN V tanh(const V& x) {
  V size = at_most(fabs(x + x), by_type<V>(20, 40));
  auto [rounded, r] = exp_parts(size);
  // The error of a one-step reduction grows with n, but its effect on tanh shrinks faster.
  if constexpr (FUSE_HAS_FMA) r = fma(rounded - rounder<V>, -ln2, size);
  V scale = scaled(like<V>(1), rounded), e = fma(small_expm1(r), scale, scale - 1);
  return flip(e / (e + 2), sign_of(x));
}

}  // namespace fuse::simd_math
