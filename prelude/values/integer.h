// Functors on integers and bools, other than division.
#pragma once

#include "values/cast.h"

namespace fuse {

#define FUSE_ON_WHOLE(name, result)                              \
  template <class T, int N, If<is_integer<T> || is_bool<T>> = 0> \
  FUSE_FN auto name([[maybe_unused]] const Vec<T, N>& x) {       \
    return result;                                               \
  }
FUSE_ON_WHOLE(floor, x)
FUSE_ON_WHOLE(ceil, x)
FUSE_ON_WHOLE(trunc, x)
FUSE_ON_WHOLE(isnan, (Mask<T, N>{}))
FUSE_ON_WHOLE(isinf, (Mask<T, N>{}))
FUSE_ON_WHOLE(isfinite, (~Mask<T, N>{}))
#undef FUSE_ON_WHOLE

template <class T, int N, If<is_integer<T> || is_bool<T>> = 0>
FUSE_FN Vec<T, N> absolute(const Vec<T, N>& x) {
  if constexpr (is_signed<T>) {
    return where(x < 0, -x, x);
  } else {
    return x;
  }
}

template <class T, int N, If<is_integer<T>> = 0>
FUSE_FN Vec<T, N> sign(const Vec<T, N>& x) {
  if constexpr (is_signed<T>) {
    return cast<T>(x > 0) - cast<T>(x < 0);
  } else {
    return cast<T>(x != 0);
  }
}

// NumPy casts 1.0 / x. For zero that is out of range, and this is what it gives on x86.
template <class T, int N, If<is_integer<T>> = 0>
FUSE_FN Vec<T, N> reciprocal(const Vec<T, N>& x) {
  constexpr T of_zero = is_signed<T> && sizeof(T) >= 4 ? T(Format<T>::sign) : 0;
  return where(absolute(x) == 1, x, where(x == 0, of_zero, 0));
}

namespace detail {

// Applies `shift`, whose counts are all below the width of T.
template <class T, int N, class F>
FUSE_FN Vec<T, N> shifted(const Vec<T, N>& x, const Vec<T, N>& counts, F shift) {
  if constexpr (sizeof(T) >= FUSE_LANE_SHIFT_BYTES || N == 1) {
    return shift(x, counts);
  } else {
    // One count for every lane is the usual case, and has an instruction.
    if (all(counts == counts[0])) {
      // There is none for bytes, which compilers make up for only in vectors of 16 or more.
      using Lane = Choose<(sizeof(T) == 1 && N < 16), Choose<is_signed<T>, i16, u16>, T>;
      int count = counts[0];
      auto by_count = [&](auto part) FUSE_INLINE { return shift(part, count); };
      return cast<T>(map_parts<Vec<Lane, N>>(by_count, cast<Lane>(x)));
    }
    using Wide = Choose<(sizeof(T) < 4), i32, T>;
    return cast<T>(shift(cast<Wide>(x), cast<Wide>(counts)));
  }
}

// A shift that brings in zeros, by any count.
template <bool Left, class T, int N>
FUSE_FN Vec<T, N> shifted_out(const Vec<T, N>& x, const Vec<T, N>& counts) {
#if !FUSE_GPU && defined(__AVX2__)
  if constexpr (sizeof(T) >= 4 && sizeof(x) >= 16) {
    auto native = [](auto a, auto b) FUSE_INLINE { return target::shift_out<Left>(a, b); };
    return map_parts<Vec<T, N>>(native, x, counts);
  }
#endif
  constexpr int last = 8 * sizeof(T) - 1;
  auto shift = [](const auto& v, const auto& n) FUSE_INLINE { return Left ? v << n : v >> n; };
  auto moved = shifted(bits_of(x), bits_of(counts & last), shift);
  return reinterpret<T>(moved) & -cast<T>((counts & ~last) == 0);
}

}  // namespace detail

// A count that is negative, or the width or more, shifts every bit out.
template <class T, int N>
FUSE_FN Vec<T, N> left_shift(const Vec<T, N>& x, const Vec<T, N>& counts) {
  return detail::shifted_out<true>(x, counts);
}

template <class T, int N>
FUSE_FN Vec<T, N> right_shift(const Vec<T, N>& x, const Vec<T, N>& counts) {
  if constexpr (is_signed<T>) {
    constexpr int last = 8 * sizeof(T) - 1;
    auto shift = [](const auto& v, const auto& n) FUSE_INLINE { return v >> n; };
    return detail::shifted(x, where((counts & ~last) == 0, counts, last), shift);
  } else {
    return detail::shifted_out<false>(x, counts);
  }
}

// The set bits of the absolute value.
template <class T, int N>
FUSE_FN Vec<u8, N> bitwise_count(const Vec<T, N>& x) {
  auto v = bits_of(absolute(x));
#if FUSE_GPU
  using Word = Choose<sizeof(T) == 8, u64, u32>;
  return map_lanes([](Word w) FUSE_INLINE { return u8(target::popcount(w)); }, v);
#else
  // Counts in each 2 bits, then each 4, then each byte, and adds the bytes.
  v = v - (v >> 1 & 0x5555555555555555);
  v = (v & 0x3333333333333333) + (v >> 2 & 0x3333333333333333);
  v = (v + (v >> 4)) & 0x0f0f0f0f0f0f0f0f;
  if constexpr (sizeof(T) >= 2) v += v >> 8;
  if constexpr (sizeof(T) >= 4) v += v >> 16;
  if constexpr (sizeof(T) >= 8) v += v >> 32;
  return cast<u8>(v);
#endif
}

// A negative exponent, for which the caller raises, is read as unsigned.
template <class T, int N, If<is_integer<T>> = 0>
FUSE_FN Vec<T, N> power(const Vec<T, N>& x, const Vec<T, N>& y) {
  auto base = x, result = where((y & 1) != 0, x, 1);
  for (auto rest = bits_of(y) >> 1; any(rest != 0); rest >>= 1) {
    base *= base;
    result = where((rest & 1) != 0, result * base, result);
  }
  return result;
}

}  // namespace fuse
