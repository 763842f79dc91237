// Operations on f32 and f64 that take an instruction or a few. All else is built from them.
#pragma once

#include "values/operators.h"

namespace fuse {

template <class T, int N>
FUSE_FN Vec<UInt<sizeof(T)>, N> bits_of(const Vec<T, N>& x) {
  return reinterpret<UInt<sizeof(T)>>(x);
}

// These four read bits, and so serve f16 too.
template <class T, int N>
FUSE_FN Vec<T, N> fabs(const Vec<T, N>& x) {
  return reinterpret<T>(bits_of(x) & Format<T>::magnitude);
}

template <class T, int N>
FUSE_FN Vec<T, N> copysign(const Vec<T, N>& x, const Vec<T, N>& y) {
  return reinterpret<T>((bits_of(x) & Format<T>::magnitude) | (bits_of(y) & Format<T>::sign));
}

template <class T, int N>
FUSE_FN Mask<T, N> signbit(const Vec<T, N>& x) {
  return reinterpret<Int<sizeof(T)>>(x) < 0;
}

template <class T, int N, If<is_float<T> || is_half<T>> = 0>
FUSE_FN Vec<T, N> absolute(const Vec<T, N>& x) {
  return fabs(x);
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Mask<T, N> isnan(const Vec<T, N>& x) {
  return x != x;
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Mask<T, N> isinf(const Vec<T, N>& x) {
  return fabs(x) == infinity<T>();
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Mask<T, N> isfinite(const Vec<T, N>& x) {
  return fabs(x) < infinity<T>();
}

// a * b + c, rounded once where FUSE_HAS_FMA is 1. Any two may be scalars.
template <class A, class B, class C>
FUSE_FN auto fma(const A& a, const B& b, const C& c) {
  using V = Choose<is_vec<A>, A, Choose<is_vec<B>, B, C>>;
#if FUSE_HAS_FMA
  return map_parts<V>([](auto x, auto y, auto z) FUSE_INLINE { return target::fma(x, y, z); },
                      like<V>(a), like<V>(b), like<V>(c));
#else
  return like<V>(a) * like<V>(b) + like<V>(c);
#endif
}

#define FUSE_NATIVE(name)                                                               \
  template <class T, int N, If<is_float<T>> = 0>                                        \
  FUSE_FN Vec<T, N> name(const Vec<T, N>& x) {                                          \
    return map_parts<Vec<T, N>>([](auto p) FUSE_INLINE { return target::name(p); }, x); \
  }

FUSE_NATIVE(sqrt)

#if FUSE_HAS_ROUNDING
FUSE_NATIVE(rint)
FUSE_NATIVE(floor)
FUSE_NATIVE(ceil)
FUSE_NATIVE(trunc)
#else
template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> rint(const Vec<T, N>& x) {
  T whole = two_to<T>(Format<T>::mantissa);  // from here up, floats have no fraction
  auto size = fabs(x);
  return where(size < whole, copysign((size + whole) - whole, x), x);
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> floor(const Vec<T, N>& x) {
  auto nearest = rint(x);
  return nearest - where(nearest > x, T(1), 0);
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> ceil(const Vec<T, N>& x) {
  return -floor(-x);
}

template <class T, int N, If<is_float<T>> = 0>
FUSE_FN Vec<T, N> trunc(const Vec<T, N>& x) {
  return copysign(floor(fabs(x)), x);
}
#endif

#undef FUSE_NATIVE

}  // namespace fuse
