// NumPy's `astype` and `view`.
#pragma once

#include "values/narrow.h"

namespace fuse {
namespace detail {

template <class T, int N>
FUSE_FN auto is_nonzero(const Vec<T, N>& x) {
  if constexpr (is_bool<T>) {
    return x;
  } else if constexpr (is_complex<T>) {
    return is_nonzero(x.re) | is_nonzero(x.im);
  } else if constexpr (is_half<T>) {
    return bits_of(fabs(x)) != 0;
  } else {
    return x != 0;
  }
}

template <class To, class M, int N>
FUSE_FN Vec<To, N> one_where(const Vec<M, N>& mask) {
  using Bits = UInt<sizeof(To)>;
  Bits one = is_integer<To> ? 1 : Bits(u64(Format<To>::bias) << Format<To>::mantissa);
  if constexpr (Vec<To, N>::width == 1) {
    return reinterpret<To>(where(mask, one, 0));
  } else {
    return reinterpret<To>(reinterpret<Bits>(mask_for<To>(mask)) & one);
  }
}

// A 64-bit integer that f64 holds exactly, and that rounds to a narrower float as `x` does.
template <class T, int N>
FUSE_FN Vec<T, N> within_double(const Vec<T, N>& x) {
  auto large = (bits_of(x) + (is_signed<T> ? 1ull << 52 : 0)) >> 53 != 0;
  return where(large, round_to_odd<12>(x), x);
}

template <class To, class T, int N>
FUSE_FN Vec<To, N> integer_to_float(const Vec<T, N>& x) {
  if constexpr (sizeof(T) < 4) {
    return convert<To>(convert<i32>(x));
  } else if constexpr (is_same<T, i32> || FUSE_HAS_WIDE_CASTS || N == 1) {
    return convert<To>(x);
  } else if constexpr (is_same<T, u32>) {
    return convert<To>(convert<i32>(x >> 16)) * 65536 + convert<To>(convert<i32>(x & 0xffff));
  } else if constexpr (is_same<To, f32>) {
    return convert<f32>(integer_to_float<f64>(within_double(x)));
  } else {
    // Each half becomes the mantissa of a float. Only the last add rounds.
    auto bits = bits_of(x) ^ (is_signed<T> ? 1ull << 63 : 0);
    auto high = reinterpret<f64>(bits >> 32 | 0x4530000000000000);
    auto low = reinterpret<f64>((bits & 0xffffffff) | 0x4330000000000000);
    return (high - (0x1p84 + 0x1p52 + (is_signed<T> ? 0x1p63 : 0))) + low;
  }
}

// A value out of range is replaced before converting, which C leaves undefined. On every target it
// gives the most negative i32 or i64, wrapped to the result's type.
template <class To, class T, int N>
FUSE_FN Vec<To, N> float_to_integer(const Vec<T, N>& x) {
  if constexpr (sizeof(To) < 4) {
    return convert<To>(float_to_integer<i32>(x));
  } else if constexpr (is_unsigned<To>) {
    T top = two_to<T>(8 * sizeof(To) - 1);
    auto folded = where(x >= top, x - 2 * top, x);
    return reinterpret<To>(float_to_integer<Int<sizeof(To)>>(folded));
  } else {
    T top = two_to<T>(8 * sizeof(To) - 1);
    auto safe = where(fabs(x) < top, x, -top);
    if constexpr (sizeof(To) == 4 || FUSE_HAS_WIDE_CASTS || N == 1) {
      return convert<To>(safe);
    } else {
      // Adding `shift` leaves a whole number in the low bits of the mantissa.
      constexpr f64 shift = 0x1.8p52;
      auto whole = trunc(convert<f64>(safe));
      auto high = whole * 0x1p-32 + shift;
      auto low = whole - (high - shift) * 0x1p32 + shift;
      return reinterpret<To>((bits_of(high) << 32) + (bits_of(low) - 0x4338000000000000));
    }
  }
}

}  // namespace detail

// A cast to bool gives a mask, which converts to `Vec<bool, N>` where one is needed.
template <class To, class T, int N>
FUSE_FN auto cast(const Vec<T, N>& x) {
  if constexpr (is_same<To, T>) {
    return x;
  } else if constexpr (is_narrow<T>) {
    return cast<To>(narrow::decode(x));
  } else if constexpr (is_narrow<To> && !is_complex<T>) {
    if constexpr (is_bool<T> || is_float<T> ? !is_same<T, f64> : sizeof(T) < 4) {
      return narrow::encode<To>(cast<f32>(x));
    } else if constexpr (is_integer<T> && sizeof(T) == 8) {
      return narrow::encode<To>(narrow::shortened(cast<f64>(detail::within_double(x))));
    } else {
      return narrow::encode<To>(narrow::shortened(cast<f64>(x)));
    }
  } else if constexpr (is_bool<To>) {
    if constexpr (is_bool<T>) {
      return to_bools(x);
    } else {
      return detail::is_nonzero(x);
    }
  } else if constexpr (is_complex<To>) {
    using Real = decltype(To::re);
    if constexpr (is_complex<T>) {
      return Vec<To, N>{cast<Real>(x.re), cast<Real>(x.im)};
    } else {
      return Vec<To, N>{cast<Real>(x), splat<N>(Real(0))};
    }
  } else if constexpr (is_complex<T>) {
    return cast<To>(x.re);
  } else if constexpr (is_bool<T>) {
    return detail::one_where<To>(x);
  } else if constexpr (is_half<T>) {
    return cast<To>(widen(x));
  } else if constexpr (is_half<To>) {
    return to_half(cast<Choose<is_float<T>, T, f32>>(x));
  } else if constexpr (is_float<To> && is_integer<T>) {
    return detail::integer_to_float<To>(x);
  } else if constexpr (is_integer<To> && is_float<T>) {
    return detail::float_to_integer<To>(x);
  } else {
    return detail::convert<To>(x);
  }
}

template <class To, class T, int N>
FUSE_FN Vec<To, N> bitcast(const Vec<T, N>& x) {
  static_assert(sizeof(To) == sizeof(ElementOf<Vec<T, N>>));
  if constexpr (is_same<To, T>) {
    return x;
  } else if constexpr (is_bool<To> || is_bool<T>) {
    return cast<To>(x);
  } else if constexpr (is_complex<T>) {
    return reinterpret<To>(cast<u64>(bits_of(x.re)) | cast<u64>(bits_of(x.im)) << 32);
  } else if constexpr (is_complex<To>) {
    return {reinterpret<f32>(cast<u32>(bits_of(x))), reinterpret<f32>(cast<u32>(bits_of(x) >> 32))};
  } else {
    return reinterpret<To>(x);
  }
}

}  // namespace fuse
