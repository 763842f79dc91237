// C's operators on Vecs, with integers that wrap, and selection by a mask. A scalar on either side
// takes the Vec's element type. half.h and complex.h overload these for their types.
#pragma once

#include "values/resize.h"

namespace fuse {
namespace detail {

// The part type in which arithmetic on V cannot overflow: unsigned, and safe from promotion to int.
template <class V, class T = typename V::Lane>
using Wrapping =
    PartOf<Choose<is_float<T>, T, UInt<(V::width == 1 && sizeof(T) < 4 ? 4 : sizeof(T))>>,
           V::width>;

}  // namespace detail

#define FUSE_WITH_SCALARS(op)                            \
  template <class T, int N, class S, If<!is_vec<S>> = 0> \
  FUSE_FN auto operator op(const Vec<T, N>& x, S y) {    \
    return x op splat<N>(ElementOf<Vec<T, N>>(y));       \
  }                                                      \
  template <class T, int N, class S, If<!is_vec<S>> = 0> \
  FUSE_FN auto operator op(S x, const Vec<T, N>& y) {    \
    return splat<N>(ElementOf<Vec<T, N>>(x)) op y;       \
  }

#define FUSE_ARITHMETIC(op, Operand)                                                    \
  template <class T, int N>                                                             \
  FUSE_FN Vec<T, N> operator op(const Vec<T, N>& x, const Vec<T, N>& y) {               \
    static_assert(!is_narrow<T>, "cast to f32 first");                                  \
    using V = Vec<T, N>;                                                                \
    using P = Operand;                                                                  \
    return map_parts<V>([](auto a, auto b) FUSE_INLINE { return (P)a op(P) b; }, x, y); \
  }                                                                                     \
  template <class T, int N, class Y>                                                    \
  FUSE_FN Vec<T, N>& operator op## = (Vec<T, N> & x, const Y& y) {                      \
    return x = x op y;                                                                  \
  }                                                                                     \
  FUSE_WITH_SCALARS(op)

// Masks of two widths meet at the narrower, which has fewer parts.
#define FUSE_BITWISE(op)                                                   \
  FUSE_ARITHMETIC(op, typename V::Part)                                    \
  template <class A, class B, int N, If<is_bool<A> && !is_same<A, B>> = 0> \
  FUSE_FN auto operator op(const Vec<A, N>& x, const Vec<B, N>& y) {       \
    using Narrow = Choose<(sizeof(A) < sizeof(B)), A, B>;                  \
    return detail::mask_for<Narrow>(x) op detail::mask_for<Narrow>(y);     \
  }

#define FUSE_COMPARISON(op, on_bools)                                                        \
  template <class T, int N>                                                                  \
  FUSE_FN Mask<T, N> operator op(const Vec<T, N>& x, const Vec<T, N>& y) {                   \
    static_assert(!is_narrow<T>, "cast to f32 first");                                       \
    if constexpr (is_bool<T>) {                                                              \
      return on_bools;                                                                       \
    } else {                                                                                 \
      return map_parts<Mask<T, N>>([](auto a, auto b) FUSE_INLINE { return a op b; }, x, y); \
    }                                                                                        \
  }                                                                                          \
  template <class A, class B, int N, If<is_bool<A> && !is_same<A, B>> = 0>                   \
  FUSE_FN auto operator op(const Vec<A, N>& x, const Vec<B, N>& y) {                         \
    return on_bools;                                                                         \
  }                                                                                          \
  FUSE_WITH_SCALARS(op)

template <class T, int N>
FUSE_FN Vec<T, N> operator~(const Vec<T, N>& x) {
  if constexpr (is_same<typename Vec<T, N>::Part, bool>) {
    return map_parts<Vec<T, N>>([](bool a) FUSE_INLINE { return !a; }, x);
  } else {
    return map_parts<Vec<T, N>>([](auto a) FUSE_INLINE { return ~a; }, x);
  }
}

template <class T, int N>
FUSE_FN Vec<T, N> operator-(const Vec<T, N>& x) {
  static_assert(!is_narrow<T>, "cast to f32 first");
  using P = detail::Wrapping<Vec<T, N>>;
  return map_parts<Vec<T, N>>([](auto a) FUSE_INLINE { return -(P)a; }, x);
}

FUSE_ARITHMETIC(+, detail::Wrapping<V>)
FUSE_ARITHMETIC(-, detail::Wrapping<V>)
FUSE_ARITHMETIC(*, detail::Wrapping<V>)
FUSE_ARITHMETIC(<<, detail::Wrapping<V>)
FUSE_ARITHMETIC(>>, typename V::Part)
FUSE_ARITHMETIC(/, typename V::Part)
FUSE_ARITHMETIC(%, typename V::Part)
FUSE_BITWISE(&)
FUSE_BITWISE(|)
FUSE_BITWISE(^)
FUSE_COMPARISON(==, ~(x ^ y))
FUSE_COMPARISON(!=, x ^ y)
FUSE_COMPARISON(<, (~x) & y)
FUSE_COMPARISON(<=, ~x | y)
FUSE_COMPARISON(>, x & ~y)
FUSE_COMPARISON(>=, x | ~y)

#if FUSE_GPU
// A product that the compiler may not contract into a following add.
#define FUSE_PRODUCT(T)                                                                            \
  template <int N>                                                                                 \
  FUSE_FN Vec<T, N> operator*(const Vec<T, N>& x, const Vec<T, N>& y) {                            \
    return map_parts<Vec<T, N>>([](T a, T b) FUSE_INLINE { return target::product(a, b); }, x, y); \
  }
FUSE_PRODUCT(f32)
FUSE_PRODUCT(f64)
#undef FUSE_PRODUCT
#endif

#undef FUSE_COMPARISON
#undef FUSE_BITWISE
#undef FUSE_ARITHMETIC
#undef FUSE_WITH_SCALARS

template <class T, int N>
FUSE_FN bool all(const Vec<T, N>& mask) {
  return !any(~mask);
}

template <class M, class T, int N>
FUSE_FN Vec<T, N> where(const Vec<M, N>& mask, const Vec<T, N>& x, const Vec<T, N>& y) {
  using V = Vec<T, N>;
  if constexpr (is_complex<T>) {
    return {where(mask, x.re, y.re), where(mask, x.im, y.im)};
  } else {
    auto select = [](auto m, auto a, auto b) FUSE_INLINE {
      if constexpr (V::width == 1) {
        return m ? a : b;
      } else if constexpr (FUSE_HAS_ROUNDING && !is_bool<T>) {
        return m < 0 ? a : b;  // a blend tests just the sign
      } else {
        return (m & (decltype(m))a) | (~m & (decltype(m))b);
      }
    };
    return map_parts<V>(select, detail::mask_for<T>(mask), x, y);
  }
}

// With a scalar for one choice or both, or with masks of two widths.
template <class M, int N, class X, class Y, If<!is_vec<X> || !is_same<X, Y>> = 0>
FUSE_FN auto where(const Vec<M, N>& mask, const X& x, const Y& y) {
  if constexpr (is_vec<X> && is_vec<Y>) {
    return (mask & x) | (~mask & y);
  } else if constexpr (is_vec<X>) {
    return where(mask, x, like<X>(y));
  } else if constexpr (is_vec<Y>) {
    return where(mask, like<Y>(x), y);
  } else {
    return where(mask, splat<N>(x), splat<N>(X(y)));
  }
}

}  // namespace fuse
