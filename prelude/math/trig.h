// Trigonometric functions and their inverses on the CPU.
#pragma once

#include "math/series.h"

namespace fuse::simd_math {

// Up to here, `minus_half_turns` keeps every bit of its result.
template <class V>
constexpr ElementOf<V> angle_limit = by_type<V>(0x1p15, 0x1p26);

// A reduced angle. Its square needs fewer of pi's bits, and so is ready sooner.
template <class V>
struct Angle {
  V r, square;
};

// x - n pi, where 2 n is whole. The parts of pi are all positive, which keeps the sign of zero.
template <class V>
FUSE_FN Angle<V> minus_half_turns(const V& x, const V& n) {
  if constexpr (FUSE_HAS_FMA) {
    V r = fma(n, -by_type<V>(0x1.921fb4p+1, 0x1.921fb54442d18p+1), x);
    r = fma(n, -by_type<V>(0x1.4442dp-23, 0x1.1a62633145c06p-53), r);
    return {fma(n, -by_type<V>(0x1.846988p-47, 0x1.c1cd129024e08p-106), r), r * r};
  } else if constexpr (is_single<V>) {
    V r = cast<f32>(minus_half_turns(cast<f64>(x), cast<f64>(n)).r);
    return {r, r * r};
  } else {
    // Parts of 26 bits, whose products with n are exact.
    V r = x - n * 0x1.921fb5p+1 - n * 0x1.110b46p-25 - n * 0x1.1a6263p-53 - n * 0x1.8a2e03p-80;
    return {r - n * 0x1.c1cd129024e08p-106, r * r};
  }
}

// sin(x - n pi), negated where `sign` is set. `large` gives the result for large angles.
template <class V, class Bits, class F>
FUSE_FN V half_turn_sin(const V& x, const V& n, const Bits& sign, F large) {
  auto [angle, square] = minus_half_turns(x, n);
  V r = flip(angle, sign);
  V result = fma(fma(r, square, 0), sin_series(square), r);  // adding 0 keeps sin(-0) negative
  // At the peak, rounding errors would leave the result on either side of 1.
  constexpr f64 width = by_type<V>(3.5e-4, 1.5e-8);
  auto near = square > (pi / 2 - width) * (pi / 2 - width);
  if (FUSE_RARELY(near | beyond(x, angle_limit<V>))) {
    result = where(near & (fabs(r) < pi / 2 + width), copysign(like<V>(1), r), result);
    return patched(result, fabs(x) > angle_limit<V>, large, x);
  }
  return result;
}

// Large f32 angles are reduced as f64, and large f64 angles by the C library.
#define FUSE_OF_LARGE_ANGLE(name)                                     \
  [](const auto& v) FUSE_INLINE {                                     \
    if constexpr (is_single<V>) {                                     \
      return cast<f32>(simd_math::name(cast<f64>(v)));                \
    } else {                                                          \
      return map_lanes([](f64 s) { return __builtin_##name(s); }, v); \
    }                                                                 \
  }

template <class V>
FUSE_FN V sin(const V& x) {
  V rounded = fma(x, 1 / pi, rounder<V>);
  return half_turn_sin(x, rounded - rounder<V>, parity_of(rounded), FUSE_OF_LARGE_ANGLE(sin));
}

template <class V>
FUSE_FN V cos(const V& x) {
  V turns = fuse::floor(x * (1 / pi));
  auto sign = parity_of(turns + (rounder<V> + 1));
  return half_turn_sin(x, turns + 0.5, sign, FUSE_OF_LARGE_ANGLE(cos));
}

template <class V>
FUSE_FN V tan(const V& x) {
  V size = fabs(x), rounded = fma(size, 2 / pi, rounder<V>);
  auto [r, square] = minus_half_turns(size, fma(rounded, 0.5, -0.5 * rounder<V>));
  V sine = fma(r * square, tan_sin_series(square), r);
  V cosine = fma(square, tan_cos_series(square), 1);
  auto sign = parity_of(rounded);
  auto odd = sign != 0;
  V result = flip(where(odd, cosine, sine) / where(odd, sine, cosine), sign ^ sign_of(x));
  return patched(result, size > angle_limit<V>, FUSE_OF_LARGE_ANGLE(tan), x);
}

#undef FUSE_OF_LARGE_ANGLE

// Above 1/2, asin(x) = pi / 2 - 2 asin(sqrt((1 - x) / 2)). This is the square of asin's argument.
template <class V>
FUSE_FN V arcsin_square(const V& size) {
  return at_most(size * size, fma(size, -0.5, 0.5));
}

// offset + c asin(s), where `first` is c s.
template <class V>
FUSE_FN V offset_arcsin(const V& offset, const V& first, const V& square) {
  return fma(first * square, arcsin_series(square), offset + first);
}

template <class V>
FUSE_FN V arcsin(const V& x) {
  V size = fabs(x), square = arcsin_square(size);
  auto far = size > 0.5;
  V offset = where(far, like<V>(pi / 2), 0);
  return flip(offset_arcsin(offset, where(far, fuse::sqrt(square) * -2, size), square), sign_of(x));
}

template <class V>
FUSE_FN V arccos(const V& x) {
  V size = fabs(x), square = arcsin_square(size);
  auto far = size > 0.5;
  V offset = where(far, where(x < 0, like<V>(pi), 0), pi / 2);
  return offset_arcsin(offset, where(far, flip(fuse::sqrt(square) * 2, sign_of(x)), -x), square);
}

// The angle of (x, y), where y >= 0 and |x| + y is finite and not zero.
template <class V>
FUSE_FN V upper_angle(const V& y, const V& x) {
  V size = fabs(x);
  auto steep = y > size;
  V small = where(steep, size, y), large = where(steep, y, size);
  // The angle is a number of eighths of a turn, plus or minus atan(s), with |s| <= 1/2.
  auto diagonal = small + small > large;
  V s = where(diagonal, small - large, small) / where(diagonal, small + large, large);
  V eighths = where(diagonal, 1, where(steep, like<V>(2), 0));
  eighths = where(signbit(x), 4 - eighths, eighths);
  s = flip(where(steep, -s, s), sign_of(x));
  V square = s * s, low = eighths * by_type<V>(-2.1855695e-8, 3.061616997868383e-17);
  return fma(eighths, pi / 4, s + fma(s * square, arctan_series(square), low));
}

template <class V>
FUSE_FN V arctan(const V& x) {
  return copysign(upper_angle(at_most(fabs(x), 0x1p100), like<V>(1)), x);
}

template <class V>
FUSE_FN V arctan2(const V& y, const V& x) {
  V sum = fabs(x) + fabs(y);
  V result = copysign(upper_angle(fabs(y), where(sum == 0, copysign(like<V>(1), x), x)), y);
  return FUSE_PATCHED_BY_LIBM(atan2, result, sum == inf<V>, y, x);
}

}  // namespace fuse::simd_math
