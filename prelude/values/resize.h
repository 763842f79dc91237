// C's conversions between lane types, which move lanes between parts when the sizes differ.
#pragma once

#include "values/vec.h"

namespace fuse {
namespace detail {

#if !FUSE_GPU
// Part I of the conversion of `x` to R.
template <class R, int I, class V>
FUSE_FN typename R::Part converted_part(const V& x) {
  using P = typename R::Part;
  constexpr bool is_mask = is_bool<ElementOf<V>>;
  if constexpr (sizeof(R) >= sizeof(V)) {
    return target::extend<P, I * R::width % V::width>(x.part[I * R::width / V::width]);
  } else if constexpr (V::parts == 1) {
    return target::narrow<P, is_mask>(x.part[0]);
  } else {
    return target::pack<P, is_mask>(x.part[2 * I], x.part[2 * I + 1]);
  }
}

template <class R, class V, int... I>
FUSE_FN R converted(const V& x, Indices<I...>) {
  return {{converted_part<R, I>(x)...}};
}
#endif

// Between integers, between masks, between floats, or between a float and an integer of half, the
// same or twice its size. A float must be within the integer's range.
template <class To, class T, int N>
FUSE_FN Vec<To, N> convert(const Vec<T, N>& x) {
  using R = Vec<To, N>;
  if constexpr (is_same<To, T>) {
    return x;
  } else if constexpr (R::width == 1) {
    return map_parts<R>([](auto p) FUSE_INLINE { return p; }, x);
#if !FUSE_GPU
  } else if constexpr (sizeof(T) > 2 * sizeof(To)) {
    return convert<To>(convert<Choose<is_bool<T>, Flag<sizeof(T) / 2>, Int<sizeof(T) / 2>>>(x));
  } else {
    return converted<R>(x, Count<R::parts>{});
#endif
  }
}

// A mask at the width of lanes of T.
template <class T, class M, int N>
FUSE_FN Mask<T, N> mask_for(const Vec<M, N>& mask) {
  static_assert(is_bool<M>);
  return convert<Choose<FUSE_GPU || N == 1 || sizeof(T) == 1, bool, Flag<sizeof(T)>>>(mask);
}

}  // namespace detail

template <class T, int N>
FUSE_FN Vec<bool, N> to_bools(const Vec<T, N>& mask) {
  return detail::mask_for<bool>(mask);
}

}  // namespace fuse
