// Functors that read the same for nearly every type: arithmetic, order and logic.
#pragma once

#include "values/cast.h"

namespace fuse {

template <class A, class B, int N>
FUSE_FN auto add(const Vec<A, N>& x, const Vec<B, N>& y) {
  if constexpr (is_bool<A>) {
    return x | y;
  } else {
    return x + y;
  }
}

template <class A, class B, int N>
FUSE_FN auto multiply(const Vec<A, N>& x, const Vec<B, N>& y) {
  if constexpr (is_bool<A>) {
    return x & y;
  } else if constexpr (!FUSE_GPU && sizeof(A) == 1 && N < 16) {
    return cast<A>(cast<u16>(x) * cast<u16>(y));  // GCC multiplies so few bytes one at a time
  } else {
    return x * y;
  }
}

#define FUSE_UNARY(name, result)          \
  template <class T, int N>               \
  FUSE_FN auto name(const Vec<T, N>& x) { \
    return result;                        \
  }
#define FUSE_BINARY(name, result)                             \
  template <class A, class B, int N>                          \
  FUSE_FN auto name(const Vec<A, N>& x, const Vec<B, N>& y) { \
    return result;                                            \
  }

FUSE_BINARY(subtract, x - y)
FUSE_BINARY(divide, x / y)
FUSE_BINARY(bitwise_and, (x & y))
FUSE_BINARY(bitwise_or, x | y)
FUSE_BINARY(bitwise_xor, x ^ y)
FUSE_BINARY(logical_and, detail::is_nonzero(x) & detail::is_nonzero(y))
FUSE_BINARY(logical_or, detail::is_nonzero(x) | detail::is_nonzero(y))
FUSE_BINARY(logical_xor, detail::is_nonzero(x) ^ detail::is_nonzero(y))
FUSE_UNARY(logical_not, ~detail::is_nonzero(x))
FUSE_UNARY(invert, ~x)
FUSE_UNARY(negative, -x)
FUSE_UNARY(positive, x)
FUSE_UNARY(square, multiply(x, x))
// complex.h overloads these three.
FUSE_UNARY(conjugate, x)
FUSE_UNARY(real, x)
FUSE_UNARY(imag, ((void)x, Vec<T, N>{}))

// No type holds both i64 and u64, so a negative i64 is decided by its sign.
#define FUSE_COMPARE(name, op)                                    \
  FUSE_BINARY(name, x op y)                                       \
  template <int N>                                                \
  FUSE_FN auto name(const Vec<i64, N>& x, const Vec<u64, N>& y) { \
    return where(x < 0, 0 op 1, bits_of(x) op y);                 \
  }                                                               \
  template <int N>                                                \
  FUSE_FN auto name(const Vec<u64, N>& x, const Vec<i64, N>& y) { \
    return where(y < 0, 1 op 0, x op bits_of(y));                 \
  }
FUSE_COMPARE(equal, ==)
FUSE_COMPARE(not_equal, !=)
FUSE_COMPARE(less, <)
FUSE_COMPARE(less_equal, <=)
FUSE_COMPARE(greater, >)
FUSE_COMPARE(greater_equal, >=)

// `maximum` gives a NaN operand and `fmax` the other one. Of two that compare equal, such as zeros
// of both signs, NumPy takes the first for f16 and complex types, and otherwise the second.
#define FUSE_EXTREMES(keeping_nan, skipping_nan, op)                         \
  template <class A, class B, int N>                                         \
  FUSE_FN auto keeping_nan(const Vec<A, N>& x, const Vec<B, N>& y) {         \
    if constexpr (is_float<A> || is_integer<A>) {                            \
      auto pick = [](auto a, auto b) FUSE_INLINE { return a op b ? a : b; }; \
      auto picked = map_parts<Vec<A, N>>(pick, x, y);                        \
      return is_float<A> ? where(x != x, x, picked) : picked;                \
    } else {                                                                 \
      return where((x op## = y) | isnan(x), x, y);                           \
    }                                                                        \
  }                                                                          \
  template <class A, class B, int N>                                         \
  FUSE_FN auto skipping_nan(const Vec<A, N>& x, const Vec<B, N>& y) {        \
    if constexpr (is_half<A> || is_complex<A>) {                             \
      return where((x op## = y) | isnan(y), x, y);                           \
    } else if constexpr (is_float<A>) {                                      \
      return where((x op y) | isnan(y), x, y);                               \
    } else {                                                                 \
      return keeping_nan(x, y);                                              \
    }                                                                        \
  }
FUSE_EXTREMES(maximum, fmax, >)
FUSE_EXTREMES(minimum, fmin, <)

#undef FUSE_EXTREMES
#undef FUSE_COMPARE
#undef FUSE_BINARY
#undef FUSE_UNARY

template <class T, class Low, class High, int N>
FUSE_FN auto clip(const Vec<T, N>& x, const Vec<Low, N>& low, const Vec<High, N>& high) {
  if constexpr (is_float<T>) {
    return minimum(high, maximum(low, x));  // a tie keeps x
  } else {
    return minimum(maximum(x, low), high);
  }
}

}  // namespace fuse
