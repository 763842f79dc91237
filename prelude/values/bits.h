// The integer helpers of fuse/integers.py, which NumPy lacks.
#pragma once

#include "values/divide.h"

namespace fuse {
namespace detail {

template <bool Add, class T, int N>
FUSE_FN Vec<T, N> saturating(const Vec<T, N>& x, const Vec<T, N>& y) {
  if constexpr (target::saturates<typename Vec<T, N>::Part>) {
    auto one = [](auto a, auto b) FUSE_INLINE { return target::saturating<Add>(a, b); };
    return map_parts<Vec<T, N>>(one, x, y);
  } else if constexpr (is_unsigned<T>) {
    return Add ? x + minimum(y, ~x) : x - minimum(y, x);
  } else {
    auto wrapped = Add ? x + y : x - y;
    auto overflowed = ((x ^ wrapped) & (Add ? y ^ wrapped : x ^ y)) < 0;
    return where(overflowed, where(x < 0, T(Format<T>::sign), Format<T>::magnitude), wrapped);
  }
}

template <class U, int N>
FUSE_FN Vec<i32, N> zeros_above(const Vec<U, N>& x) {
  if constexpr (sizeof(U) < 4) {
    return zeros_above(cast<u32>(x)) - (32 - 8 * sizeof(U));
#if FUSE_GPU
  } else {
    return map_lanes([](U word) FUSE_INLINE { return target::leading_zeros(word); }, x);
#else
  } else if constexpr (sizeof(U) == 8) {
    auto high = cast<u32>(x >> 32);
    return zeros_above(where(high == 0, cast<u32>(x), high)) + where(high == 0, 32, 0);
  } else {
    // The exponent of a float. Its second bit is cleared so that it cannot round up, and the sign
    // of a word with no leading zero lands above the exponent.
    auto exponent = bits_of(cast<f32>(reinterpret<i32>(x & ~(x >> 1)))) >> 23;
    return clip(158 - reinterpret<i32>(exponent), splat<N>(0), splat<N>(32));
#endif
  }
}

}  // namespace detail

template <class T, int N>
FUSE_FN Vec<T, N> saturating_add(const Vec<T, N>& x, const Vec<T, N>& y) {
  return detail::saturating<true>(x, y);
}

template <class T, int N>
FUSE_FN Vec<T, N> saturating_subtract(const Vec<T, N>& x, const Vec<T, N>& y) {
  return detail::saturating<false>(x, y);
}

template <class T, int N>
FUSE_FN Vec<T, N> multiply_high(const Vec<T, N>& x, const Vec<T, N>& y) {
  if constexpr (sizeof(T) < 4) {
    using Wide = Choose<is_signed<T>, Int<2 * sizeof(T)>, UInt<2 * sizeof(T)>>;
    auto high = [](auto part) FUSE_INLINE { return part >> 8 * sizeof(T); };
    return cast<T>(map_parts<Vec<Wide, N>>(high, cast<Wide>(x) * cast<Wide>(y)));
  } else if constexpr (is_signed<T>) {
    return reinterpret<T>(mul_high(bits_of(x), bits_of(y))) - where(x < 0, y, 0) -
           where(y < 0, x, 0);
  } else {
    return mul_high(x, y);
  }
}

template <class T, int N>
FUSE_FN Vec<u8, N> leading_zeros(const Vec<T, N>& x) {
  return cast<u8>(detail::zeros_above(bits_of(x)));
}

template <class T, int N>
FUSE_FN Vec<u8, N> trailing_zeros(const Vec<T, N>& x) {
  return 8 * sizeof(T) - leading_zeros(~x & (x - 1));
}

// `total` plus the products of the four bytes of each word, which have the signedness of T.
template <class T, int N>
FUSE_FN Vec<T, N> dot4(const Vec<T, N>& x, const Vec<T, N>& y, const Vec<T, N>& total) {
#if FUSE_HAS_DOT4
  return map_lanes([](T a, T b, T c) FUSE_INLINE { return target::dot4(a, b, c); }, x, y, total);
#else
  auto product = [&](int shift) FUSE_INLINE { return (x << shift >> 24) * (y << shift >> 24); };
  return total + product(0) + product(8) + product(16) + product(24);
#endif
}

}  // namespace fuse
