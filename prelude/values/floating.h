// Functors on f16, f32 and f64 whose results are exact, or are NumPy's own few roundings.
#pragma once

#include "values/divide.h"

namespace fuse {

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> sign(const Vec<T, N>& x) {
  return where(x > 0, 1, where(x < 0, -1, fabs(x)));
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> reciprocal(const Vec<T, N>& x) {
  return 1 / x;
}

template <class T, int N>
FUSE_FN Vec<T, N> heaviside(const Vec<T, N>& x, const Vec<T, N>& at_zero) {
  return where(x > 0, 1, where(x < 0, 0, where(x == 0, at_zero, x)));
}

template <class T, int N>
FUSE_FN Vec<T, N> deg2rad(const Vec<T, N>& x) {
  return x * (T(3.141592653589793) / 180);
}

template <class T, int N>
FUSE_FN Vec<T, N> rad2deg(const Vec<T, N>& x) {
  return x * (180 / T(3.141592653589793));
}

template <class T, int N>
FUSE_FN Vec<T, N> modf_whole(const Vec<T, N>& x) {
  return trunc(x);
}

template <class T, int N>
FUSE_FN Vec<T, N> modf_fraction(const Vec<T, N>& x) {
  return copysign(where(isinf(x), 0, x - trunc(x)), x);
}

namespace detail {

template <class T, int N>
FUSE_FN Vec<T, N> fmod_by_lanes(const Vec<T, N>& x, const Vec<T, N>& y) {
  return map_lanes([](T a, T b) FUSE_INLINE { return target::fmod(a, b); }, x, y);
}

}  // namespace detail

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> fmod(const Vec<T, N>& x, const Vec<T, N>& y) {
  if constexpr (FUSE_GPU || (!FUSE_HAS_FMA && sizeof(T) == 8)) {
    return detail::fmod_by_lanes(x, y);
  } else {
    // A small quotient is right or one too many, and the remainder that it leaves is exact.
    auto a = fabs(x), b = fabs(y), times = trunc(a / b);
    if (any((times >= two_to<T>(Format<T>::mantissa)) & (b > 0) & isfinite(a))) {
      return detail::fmod_by_lanes(x, y);
    }
    using Wide = Choose<FUSE_HAS_FMA, T, f64>;
    auto rest = cast<T>(fma(cast<Wide>(-times), cast<Wide>(b), cast<Wide>(a)));
    return copysign(where(a < b, a, where(rest < 0, rest + b, rest)), x);
  }
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> remainder(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto rest = fmod(x, y);
  return copysign(where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest), y);
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> floor_divide(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto rest = fmod(x, y), ratio = x / y, nearly = (x - rest) / y;
  nearly = where((rest != 0) & ((rest < 0) ^ (y < 0)), nearly - 1, nearly);
  auto whole = floor(nearly);
  whole = where(nearly - whole > 0.5, whole + 1, whole);
  return where(y == 0, ratio, copysign(whole, ratio));
}

// Of two zeros, C gives the second and NumPy's f16 the first.
template <class T, int N>
FUSE_FN Vec<T, N> nextafter(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto bits = bits_of(x);
  auto stepped = where((x < y) ^ signbit(x), bits + 1, bits - 1);
  auto moved = where(detail::is_nonzero(x), stepped, (bits_of(y) & Format<T>::sign) | 1);
  auto result = where(x == y, is_half<T> ? x : y, reinterpret<T>(moved));
  return where(isnan(x) | isnan(y), not_a_number<T>(), result);
}

// The step away from zero, though for f16 NumPy takes the step upwards.
template <class T, int N>
FUSE_FN Vec<T, N> spacing(const Vec<T, N>& x) {
  if constexpr (is_half<T>) {
    return where(isinf(x), not_a_number<T>(), nextafter(x, splat<N>(infinity<T>())) - x);
  } else {
    auto next = reinterpret<T>(bits_of(where(x == 0, 0, x)) + 1);
    return next - x;
  }
}

namespace detail {

template <class T, int N>
struct Split {
  Vec<T, N> mantissa;  // in [0.5, 1), unless the value is zero, infinite or NaN
  Vec<i32, N> exponent;
};

template <class T, int N>
FUSE_FN Split<T, N> split(const Vec<T, N>& x) {
  using F = Format<T>;
  constexpr int lift = F::mantissa + 1;
  auto subnormal = fabs(x) < two_to<T>(1 - F::bias);
  auto bits = bits_of(where(subnormal, x * two_to<T>(lift), x));
  auto mantissa =
      reinterpret<T>((bits & ~F::infinity) | typename F::Bits(F::bias - 1) << F::mantissa);
  auto exponent = ((bits & F::infinity) >> F::mantissa) -
                  where(subnormal, typename F::Bits(F::bias - 1 + lift), F::bias - 1);
  auto ordinary = isfinite(x) & (x != 0);
  return {where(ordinary, mantissa, x), cast<i32>(where(ordinary, exponent, 0))};
}

}  // namespace detail

template <class T, int N>
FUSE_FN Vec<T, N> frexp_mantissa(const Vec<T, N>& x) {
  return detail::split(x).mantissa;
}

template <class T, int N>
FUSE_FN Vec<i32, N> frexp_exponent(const Vec<T, N>& x) {
  return detail::split(cast<Choose<is_half<T>, f32, T>>(x)).exponent;
}

template <class T, class E, int N>
FUSE_FN Vec<T, N> ldexp(const Vec<T, N>& x, const Vec<E, N>& exponent) {
  if constexpr (is_half<T>) {
    return to_half(ldexp(widen(x), exponent));
  } else {
    using F = Format<T>;
    auto within = [](const auto& v, int limit)
                      FUSE_INLINE { return where(v > limit, limit, where(v < -limit, -limit, v)); };
    auto scale = [](const Vec<i32, N>& n) FUSE_INLINE {
      return reinterpret<T>(cast<typename F::Bits>(n + F::bias) << F::mantissa);
    };
    // The first product is exact, so only the second rounds.
    auto parts = detail::split(x);
    auto total = within(parts.exponent + cast<i32>(within(exponent, 4096)), F::bias + 64);
    return parts.mantissa * scale(total >> 1) * scale(total - (total >> 1));
  }
}

#define FUSE_HALF_UNARY(name)                      \
  template <int N>                                 \
  FUSE_FN Vec<f16, N> name(const Vec<f16, N>& x) { \
    return to_half(name(widen(x)));                \
  }
#define FUSE_HALF_BINARY(name)                                           \
  template <int N>                                                       \
  FUSE_FN Vec<f16, N> name(const Vec<f16, N>& x, const Vec<f16, N>& y) { \
    return to_half(name(widen(x), widen(y)));                            \
  }
FUSE_HALF_UNARY(sqrt)
FUSE_HALF_UNARY(floor)
FUSE_HALF_UNARY(ceil)
FUSE_HALF_UNARY(trunc)
FUSE_HALF_UNARY(rint)
FUSE_HALF_UNARY(sign)
FUSE_HALF_UNARY(reciprocal)
FUSE_HALF_UNARY(deg2rad)
FUSE_HALF_UNARY(rad2deg)
FUSE_HALF_UNARY(modf_fraction)
FUSE_HALF_UNARY(frexp_mantissa)
FUSE_HALF_BINARY(heaviside)
FUSE_HALF_BINARY(fmod)
FUSE_HALF_BINARY(remainder)
FUSE_HALF_BINARY(floor_divide)
#undef FUSE_HALF_BINARY
#undef FUSE_HALF_UNARY

}  // namespace fuse
