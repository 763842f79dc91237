// Casts to and from ml_dtypes' floats. They have no arithmetic here: fuse/recorder.py widens the
// operands of each operation to f32, and rounds its result.
#pragma once

#include "values/half.h"

namespace fuse {
namespace narrow {

template <class T, int N>
FUSE_FN Vec<T, N> from_codes(const Vec<i32, N>& codes) {
  return reinterpret<T>(detail::convert<UInt<sizeof(T)>>(codes));
}

template <class T, int N>
FUSE_FN Vec<f32, N> decode(const Vec<T, N>& x) {
  auto code = detail::convert<i32>(bits_of(x));
  if constexpr (is_same<T, bfloat16>) {
    return reinterpret<f32>(code << 16);
  } else if constexpr (is_same<T, float8_e5m2>) {
    return widen(from_codes<f16>(code << 8));
#if FUSE_HAS_FP8
  } else if constexpr (is_same<T, float8_e4m3fn>) {
    auto half = [](auto c) FUSE_INLINE { return target::e4m3_to_half(c); };
    return widen(map_parts<Vec<f16, N>>(half, code));
#endif
  } else if constexpr (is_same<T, float8_e8m0fnu>) {
    return reinterpret<f32>(code << 23 | where((code == 0) | (code == 255), 1 << 22, 0));
  } else {
    constexpr int mantissa = T::mantissa, sign = T::sign, top = sign - (1 << mantissa);
    auto size = code & (sign - 1);
    auto normal = reinterpret<f32>((size << (23 - mantissa)) + ((127 - T::bias) << 23));
    auto subnormal = detail::convert<f32>(size) * two_to<f32>(1 - T::bias - mantissa);
    auto value = where(size < 1 << mantissa, subnormal, normal);
    auto nan = not_a_number<f32>();
    if constexpr (T::beyond == Beyond::infinite) {
      value = where(size < top, value, where(size == top, infinity<f32>(), nan));
    } else if constexpr (T::beyond != Beyond::largest) {
      value = where(T::beyond == Beyond::nan ? size == sign - 1 : code == sign, nan, value);
    }
    return where(code < sign, value, -value);
  }
}

// To the nearest code, and of two the even one.
template <class T, int N>
FUSE_FN Vec<T, N> encode(const Vec<f32, N>& x) {
  constexpr int mantissa = T::mantissa, dropped = 23 - mantissa, sign = T::sign;
  constexpr int top = sign - (1 << mantissa);
  [[maybe_unused]] auto rounded = [](const Vec<i32, N>& bits) FUSE_INLINE {
    return (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
  };
  auto bits = reinterpret<i32>(x);
  if constexpr (is_same<T, bfloat16>) {
#if FUSE_HAS_BF16
    return map_parts<Vec<T, N>>([](f32 v) FUSE_INLINE { return target::float_to_bf16(v); }, x);
#else
    return from_codes<T>(where(isnan(x), bits >> 16 | 0x40, rounded(bits)));
#endif
#if FUSE_HAS_FP8
  } else if constexpr (is_same<T, float8_e4m3fn> || is_same<T, float8_e5m2>) {
    auto convert = [](f32 v) FUSE_INLINE { return target::float_to_fp8<7 - T::mantissa>(v); };
    auto overflows = mantissa == 3 ? fabs(x) > 464 : fabs(x) >= 61440;
    return from_codes<T>(map_parts<Vec<i32, N>>(convert, x) + where(overflows, 1, 0));
#endif
  } else if constexpr (is_same<T, float8_e8m0fnu>) {
    // There is no mantissa to be even, so ties go up. Nor is there a zero or a sign.
    auto code = where(bits < 0x600000, 0, (bits + 0x400000) >> 23);
    return from_codes<T>(where((bits > 0) & isfinite(x), code, 255));
  } else {
    auto size = fabs(x);
    f32 anchor = two_to<f32>(1 - T::bias + dropped);  // adding it rounds to a subnormal's step
    auto subnormal = reinterpret<i32>(size + anchor) - __builtin_bit_cast(i32, anchor);
    auto normal = rounded(reinterpret<i32>(size) - ((127 - T::bias) << 23));
    auto code = where(size < two_to<f32>(1 - T::bias), subnormal, normal);
    auto minus = bits >> 31 & sign;
    auto at_most = [&](int limit) FUSE_INLINE { return where(code < limit, code, limit); };
    if constexpr (T::beyond == Beyond::infinite) {
      return from_codes<T>(where(isnan(x), top | 1 << (mantissa - 1), at_most(top)) | minus);
    } else if constexpr (T::beyond == Beyond::nan) {
      return from_codes<T>(at_most(sign - 1) | minus);
    } else if constexpr (T::beyond == Beyond::nan_for_minus_zero) {
      return from_codes<T>(at_most(sign) | where(code == 0, 0, minus));
    } else {
      return from_codes<T>(where(isnan(x), sign, at_most(sign - 1)) ^ minus);
    }
  }
}

// An f32 that rounds to any of these types as `x` does. It keeps 13 bits, so that it is exact even
// where bfloat16 is subnormal.
template <int N>
FUSE_FN Vec<f32, N> shortened(const Vec<f64, N>& x) {
  auto odd = reinterpret<f64>(detail::round_to_odd<40>(bits_of(x)));
  return detail::convert<f32>(where((x > 0) & (x < 0x1p-140), 0x1p-140, odd));  // e8m0 has no zero
}

}  // namespace narrow
}  // namespace fuse
