// Integer division. A zero divisor gives zero, and the minimum over -1 wraps.
#pragma once

#include "values/basic.h"
#include "values/integer.h"

namespace fuse {

// The high half of each product, for u32 and u64, and on the CPU for several lanes of u16.
template <class T, int N>
FUSE_FN Vec<T, N> mul_high(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto high = [](auto a, auto b) FUSE_INLINE {
#if !FUSE_GPU
    if constexpr (sizeof(T) == 2)
      return target::mul_high_shorts(a, b);
    else
#endif
      return target::mul_high(a, b);
  };
  return map_parts<Vec<T, N>>(high, x, y);
}

namespace detail {

// `y` has no zero.
template <bool Floor, class T, int N>
FUSE_FN Vec<T, N> quotient_by_lanes(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto one = [](T a, T b) FUSE_INLINE -> T {
    if constexpr (is_signed<T>) {
      if (b == -1) return T(0 - UInt<sizeof(T)>(a));
      return a / b - (Floor && a % b != 0 && (a ^ b) < 0);
    } else {
      return a / b;
    }
  };
  return map_lanes(one, x, y);
}

// The quotient, rounded down or towards zero. `y` has no zero. SIMD has no integer division, but
// a float with bits to spare never rounds a quotient across a whole number.
template <bool Floor, class T, int N>
FUSE_FN Vec<T, N> quotient(const Vec<T, N>& x, const Vec<T, N>& y) {
  if constexpr (FUSE_GPU || N == 1) {
    return quotient_by_lanes<Floor>(x, y);
  } else if constexpr (sizeof(T) < 8) {
    using Real = Choose<sizeof(T) == 4, f64, f32>;
    auto ratio = cast<Real>(x) / cast<Real>(y);
    return cast<T>(Floor && is_signed<T> ? floor(ratio) : ratio);
  } else {
    constexpr u64 offset = is_signed<T> ? 1ull << 49 : 0, shift = 0x4338000000000000;
    if (any(((bits_of(x) + offset) | (bits_of(y) + offset)) >> 50 != 0)) {
      return quotient_by_lanes<Floor>(x, y);
    }
    // Small integers pass to and from floats through the low bits of 1.5 * 2^52.
    auto to_float = [](const Vec<T, N>& v)
                        FUSE_INLINE { return reinterpret<f64>(v + shift) - 0x1.8p52; };
    auto ratio = to_float(x) / to_float(y);
    return reinterpret<T>((Floor ? floor(ratio) : trunc(ratio)) + 0x1.8p52) - shift;
  }
}

template <bool Floor, class T, int N>
FUSE_FN Vec<T, N> left_over(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto divisor = where(y == 0, 1, y);
  return x - quotient<Floor>(x, divisor) * divisor;
}

}  // namespace detail

template <class T, int N, If<is_integer<T>> = 0>
FUSE_FN Vec<T, N> floor_divide(const Vec<T, N>& x, const Vec<T, N>& y) {
  return where(y == 0, 0, detail::quotient<true>(x, where(y == 0, 1, y)));
}

template <class T, int N, If<is_integer<T>> = 0>
FUSE_FN Vec<T, N> remainder(const Vec<T, N>& x, const Vec<T, N>& y) {
  return detail::left_over<true>(x, y);
}

template <class T, int N, If<is_integer<T>> = 0>
FUSE_FN Vec<T, N> fmod(const Vec<T, N>& x, const Vec<T, N>& y) {
  return detail::left_over<false>(x, y);
}

template <class T, int N>
FUSE_FN Vec<T, N> gcd(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto a = bits_of(absolute(x)), b = bits_of(absolute(y));
  while (any(b != 0)) {
    auto rest = remainder(a, b);
    a = where(b != 0, b, a);
    b = rest;
  }
  return reinterpret<T>(a);
}

template <class T, int N>
FUSE_FN Vec<T, N> lcm(const Vec<T, N>& x, const Vec<T, N>& y) {
  return reinterpret<T>(floor_divide(bits_of(absolute(x)), bits_of(gcd(x, y)))) * absolute(y);
}

// One divisor for every element, with the constants of fuse/divisor.py, which divide by its size.
template <class T>
struct alignas(8) Divisor {
  using Word = Choose<sizeof(T) == 8, u64, u32>;
  Word value, multiplier, first_shift, second_shift;
};

namespace detail {

template <class T, int N>
FUSE_FN Vec<T, N> lowered(const Vec<T, N>& x, int bits) {
  if constexpr (sizeof(T) >= FUSE_LANE_SHIFT_BYTES) return x >> bits;
  return map_parts<Vec<T, N>>([&](auto part) FUSE_INLINE { return part >> bits; }, x);
}

// Narrow types are divided at 32 bits, or in SIMD at 16, and the result is left at that width.
template <class T, int N>
FUSE_FN auto wide_quotient(const Vec<T, N>& x, const Divisor<T>& d) {
  using Word = Choose<(!FUSE_GPU && N > 1 && sizeof(T) < 4), u16, typename Divisor<T>::Word>;
  const Word multiplier = sizeof(Word) == 2 ? ((d.multiplier - 1) >> 16) + 1 : d.multiplier;
  auto by_size = [&](const Vec<Word, N>& v) FUSE_INLINE {
    auto high = mul_high(v, splat<N>(multiplier));
    return lowered(high + lowered(v - high, d.first_shift), d.second_shift);
  };
  if constexpr (is_signed<T>) {
    // Both signs are flipped if the divisor is negative. Then for v < 0, v // d is ~(~v // d).
    using Signed = Int<sizeof(Word)>;
    Signed flip = Signed(d.value) < 0 ? -1 : 0;
    auto flipped = cast<Signed>(x) ^ flip;
    auto negative = -cast<Word>(flipped < flip);
    return by_size(bits_of(flipped - flip) ^ negative) ^ negative;
  } else {
    return by_size(cast<Word>(x));
  }
}

// Zero or a power of two, for which a shift or a mask serves. A GPU takes no such branch, so
// there zero is dealt with by `unless_zero`.
template <class T>
FUSE_FN bool is_plain(const Divisor<T>& d) {
  return !FUSE_GPU && d.multiplier == 1 && (is_unsigned<T> || T(d.value) >= 0);
}

template <class T, int N>
FUSE_FN Vec<T, N> unless_zero(const Vec<T, N>& x, const Divisor<T>& d, bool may_be = FUSE_GPU) {
  return may_be ? x & -(d.value != 0) : x;
}

}  // namespace detail

template <class T, int N>
FUSE_FN Vec<T, N> floor_divide(const Vec<T, N>& x, const Divisor<T>& d) {
  using namespace detail;
  if (is_plain(d)) return unless_zero(lowered(x, d.first_shift + d.second_shift), d, true);
  return unless_zero(cast<T>(wide_quotient(x, d)), d);
}

template <class T, int N>
FUSE_FN Vec<T, N> remainder(const Vec<T, N>& x, const Divisor<T>& d) {
  using namespace detail;
  if (is_plain(d)) return x & (d.value ? d.value - 1 : 0);
  return unless_zero(x - cast<T>(wide_quotient(x, d) * d.value), d);
}

}  // namespace fuse
