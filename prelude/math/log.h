// Logarithms and inverse hyperbolic functions on the CPU.
#pragma once

#include "math/series.h"

namespace fuse::simd_math {

// A number as 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
template <class V>
struct LogParts {
  V k, f;
};

// For positive normal x. Zero gives the lowest k.
template <class V>
FUSE_FN LogParts<V> log_parts(const V& x) {
  using T = ElementOf<V>;
  using F = FormatOf<V>;
  using Bits = typename F::Bits;
  constexpr Bits lowest = __builtin_bit_cast(Bits, T(0.7071067811865476));
  constexpr Bits fraction = (Bits(1) << F::mantissa) - 1;
  if constexpr (is_single<V>) {
    auto bits = bits_of(x) - lowest;
    V k = detail::convert<f32>(reinterpret<i32>(bits) >> F::mantissa);
    return {k, reinterpret<T>((bits & fraction) + lowest) - 1};
  } else {
    auto bits = bits_of(x) + (__builtin_bit_cast(Bits, 1.0) - lowest);
    V k = reinterpret<T>(bits >> F::mantissa | __builtin_bit_cast(Bits, 0x1p52));
    return {k - (0x1p52 + F::bias), reinterpret<T>((bits & fraction) + lowest) - 1};
  }
}

// For subnormal x too.
template <class V>
FUSE_FN LogParts<V> careful_log_parts(const V& x) {
  auto tiny = x < smallest_normal<V>;
  auto [k, f] = log_parts(where(tiny, x * 0x1p54, x));
  return {where(tiny, k - 54, k), f};
}

// log(1 + f) = f - s u, from log(1 + f) = 2 atanh(s). Rounding errors touch only the small term.
template <class V>
struct LogTerm {
  V s, u;
};

template <class V>
FUSE_FN LogTerm<V> log_term(const V& f) {
  V s = f / (f + 2), square = s * s;
  return {s, fma(-square, log_series(square), f)};
}

template <class V>
FUSE_FN V natural_log(const LogParts<V>& x) {
  auto [s, u] = log_term(x.f);
  return fma(x.k, ln2, fma(-s, u, x.f));
}

// log(1 + f) (high + low) + rest.
template <class V>
FUSE_FN V rebased_log(const V& f, ElementOf<V> high, ElementOf<V> low, const V& rest) {
  auto [s, u] = log_term(f);
  return fma(f, high, fma(s * u, -high, fma(f, low, rest)));
}

template <class V>
FUSE_FN auto not_positive_normal(const V& x) {
  // Moves the positive normal numbers to the bottom of the signed integers.
  using Bits = typename FormatOf<V>::Bits;
  using I = Int<sizeof(Bits)>;
  constexpr Bits shift = FormatOf<V>::sign - (Bits(1) << FormatOf<V>::mantissa);
  return reinterpret<I>(bits_of(x) + shift) > I(FormatOf<V>::infinity - 1 + shift);
}

// The log of any x, where `finish` takes the parts of a positive number.
template <class V, class F>
FUSE_FN V logarithm(const V& x, F finish) {
  auto careful = [finish](const V& v) FUSE_INLINE {
    V special = where(v == 0, -inf<V>, where(v < 0, nan<V>, v));
    return where((v > 0) & (v < inf<V>), finish(careful_log_parts(v)), special);
  };
  return patched(finish(log_parts(x)), not_positive_normal(x), careful, x);
}

template <class V>
FUSE_FN V log(const V& x) {
  return logarithm(x, [](const LogParts<V>& p) FUSE_INLINE { return natural_log(p); });
}

template <class V>
FUSE_FN V log2(const V& x) {
  return logarithm(x, [](const LogParts<V>& p) FUSE_INLINE {
    return p.k + rebased_log(p.f, log2_e, log2_e_low<V>, like<V>(0));
  });
}

template <class V>
FUSE_FN V log10(const V& x) {
  return logarithm(x, [](const LogParts<V>& p) FUSE_INLINE {
    V rest = p.k * by_type<V>(0x1.3509f6p-18, 0x1.9fef311f12b35p-42);
    rest = rebased_log(p.f, 0.4342944819032518, by_type<V>(-1.01030501e-8, 1.09831965e-17), rest);
    return fma(p.k, by_type<V>(0x1.344p-2, 0x1.34413509f6p-2), rest);
  });
}

// For x > -1 and below 2^100. Taking f from x itself avoids the rounding of 1 + x.
template <class V>
FUSE_FN V bounded_log1p(const V& x) {
  V k = log_parts(x + 1).k, scale = scaled(like<V>(1), rounder<V> - k);
  return natural_log(LogParts<V>{k, fma(x, scale, scale - 1)});
}

template <class V>
FUSE_FN V log1p(const V& x) {
  auto far = [](const V& v) FUSE_INLINE { return simd_math::log(v + 1); };
  return patched(copysign(bounded_log1p(x), x), (x <= -1) | (x > 0x1p100), far, x);
}

// The log of an f64 number, to about 64 bits.
template <class V>
FUSE_FN Long<V> long_log(const LogParts<V>& x) {
  V s = x.f / (x.f + 2), twice = s + s;
  V s_low = residual(-s, x.f, x.f - twice) * fma(s, -0.5, 0.5);
  auto square = long_product(s, s);
  auto cube = long_product(square.high, s);
  auto third = long_product(cube.high, like<V>(2.0 / 3));
  V series = fma(square.high, long_log_series(square.high), 3.700743415417188e-17);
  // The derivative of 2 atanh(s) carries s_low.
  V slope = fma(fma(square.high, square.high, square.high), 2, 2);
  V low = fma(fma(square.low, s, cube.low), 2.0 / 3, fma(s_low, slope, third.low));
  auto first = ordered_sum(x.k * ln2_high<V>, twice);
  auto second = ordered_sum(first.high, third.high);
  low = fma(x.k, ln2_low<V>, low) + (first.low + second.low);
  return ordered_sum(second.high, fma(cube.high, series, low));
}

// Both inverse functions are log(2 x) here, and their squares may overflow.
template <class V>
FUSE_FN V with_far_arcs(const V& result, const V& size) {
  auto far = [](const V& v) FUSE_INLINE { return simd_math::log(v) + ln2; };
  return patched(result, size > 0x1p60, far, size);
}

template <class V>
FUSE_FN V arcsinh(const V& x) {
  V size = fabs(x), square = x * x;
  return copysign(with_far_arcs(bounded_log1p(size + square / (fuse::sqrt(square + 1) + 1)), size),
                  x);
}

template <class V>
FUSE_FN V arccosh(const V& x) {
  V excess = x - 1;
  V result = bounded_log1p(excess + fuse::sqrt(fma(excess, excess, excess + excess)));
  return with_far_arcs(where(x < 1, nan<V>, result), x);
}

template <class V>
FUSE_FN V arctanh(const V& x) {
  V size = fabs(x), twice = size + size;
  V result = bounded_log1p(fma(twice, size / (1 - size), twice)) * 0.5;
  return copysign(where(size < 1, result, where(size == 1, inf<V>, nan<V>)), x);
}

}  // namespace fuse::simd_math
