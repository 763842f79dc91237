// How products are summed.
#pragma once

#include "values/native.h"

namespace fuse {

// The type in which products of T are summed.
template <class T>
using Total = Choose<(sizeof(T) >= 4), T, Choose<is_bool<T> || is_integer<T>, i32, f32>>;

// `total + x * y`, for factors of type T that have been cast to their Total.
template <class T, class V>
FUSE_FN V add_product(const V& total, const V& x, const V& y) {
  if constexpr (is_bool<T>) {
    return total | (x & y);
  } else if constexpr (is_integer<T>) {
    return total + x * y;
  } else if constexpr (is_complex<T>) {
    return {fma(x.re, y.re, fma(-x.im, y.im, total.re)),
            fma(x.re, y.im, fma(x.im, y.re, total.im))};
  } else {
    return fma(x, y, total);
  }
}

template <class T, class V>
FUSE_FN V add_totals(const V& x, const V& y) {
  if constexpr (is_bool<T>) {
    return x | y;
  } else {
    return x + y;
  }
}

}  // namespace fuse
