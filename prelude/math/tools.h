// What the CPU's transcendental functions share. In `simd_math`, V is a Vec of f32 or f64. Calls to
// names that fuse also has a functor for are qualified, or argument lookup would find the functor.
#pragma once

#include "values/floating.h"

#define FUSE_RARELY(mask) __builtin_expect(any(mask), 0)

namespace fuse::simd_math {

template <class V>
constexpr bool is_single = is_same<ElementOf<V>, f32>;
template <class V>
using FormatOf = Format<ElementOf<V>>;

template <class V>
constexpr ElementOf<V> by_type(f64 for_f32, f64 for_f64) {
  return ElementOf<V>(is_single<V> ? for_f32 : for_f64);
}

// Adding this rounds to a whole number, and leaves that number in the low bits.
template <class V>
constexpr ElementOf<V> rounder = by_type<V>(0x1.8p23, 0x1.8p52);
template <class V>
constexpr ElementOf<V> smallest_normal = by_type<V>(0x1p-126, 0x1p-1022);
template <class V>
constexpr ElementOf<V> inf = __builtin_inf();
template <class V>
constexpr ElementOf<V> nan = __builtin_nan("");

constexpr f64 pi = 3.141592653589793, ln2 = 0.6931471805599453, log2_e = 1.4426950408889634;

// log(2) in two parts. The first is short, so that its product with an exponent is exact.
template <class V>
constexpr ElementOf<V> ln2_high = by_type<V>(0x1.62e4p-1, 0x1.62e42fefa2p-1);
template <class V>
constexpr ElementOf<V> ln2_low = by_type<V>(0x1.7f7d1cp-20, 0x1.9ef35793c7673p-41);
// What rounding log2_e leaves out.
template <class V>
constexpr ElementOf<V> log2_e_low = by_type<V>(1.9259629911266175e-08, 2.0355273740931033e-17);

// The sum of every `Step`th coefficient times a power of x.
template <int Step, class V, class T, class... Rest>
FUSE_FN V horner(const V& x, T first, T second, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Step == 1 ? fma(x, second, first) : like<V>(first);
  } else if constexpr (Step == 1) {
    return fma(horner<1>(x, second, rest...), x, first);
  } else if constexpr (sizeof...(rest) == 1) {
    return fma(x, rest..., first);
  } else {
    return fma(horner<2>(x, rest...), x, first);
  }
}

// Coefficients go from the lowest power up. Long ones run as two chains, which halves the latency.
template <class V, class T, class... Rest>
FUSE_FN V polynomial(const V& x, T first, Rest... rest) {
  if constexpr (sizeof...(rest) < 7) {
    return horner<1>(x, first, rest...);
  } else {
    V square = x * x;
    return fma(horner<2>(square, rest...), x, horner<2>(square, first, rest...));
  }
}

// The smaller and the larger, in the form of one instruction. With any NaN, they give x.
template <class V, class Limit>
FUSE_FN V at_most(const V& x, const Limit& limit) {
  return map_parts<V>([](auto a, auto b) FUSE_INLINE { return b < a ? b : a; }, x, like<V>(limit));
}

template <class V, class Limit>
FUSE_FN V at_least(const V& x, const Limit& limit) {
  return map_parts<V>([](auto a, auto b) FUSE_INLINE { return b > a ? b : a; }, x, like<V>(limit));
}

// Whether |x| exceeds `limit` or is NaN. Comparing integers keeps the multipliers free.
template <class T, int N>
FUSE_FN Mask<T, N> beyond(const Vec<T, N>& x, ElementOf<Vec<T, N>> limit) {
  using I = Int<sizeof(T)>;
  if constexpr (sizeof(T) == 8 && !FUSE_HAS_ROUNDING) {
    return ~(fabs(x) <= limit);
  } else {
    return reinterpret<I>(fabs(x)) > __builtin_bit_cast(I, limit);
  }
}

// x, negated where the top bit of `bits` is set and the others are clear.
template <class V, class Bits>
FUSE_FN V flip(const V& x, const Bits& bits) {
  return reinterpret<ElementOf<V>>(bits_of(x) ^ bits);
}

template <class V>
FUSE_FN auto sign_of(const V& x) {
  return bits_of(x) & FormatOf<V>::sign;
}

// The lowest bit of a number that had `rounder` added, as a sign bit.
template <class V>
FUSE_FN auto parity_of(const V& rounded) {
  return bits_of(rounded) << (8 * sizeof(ElementOf<V>) - 1);
}

// x * 2^n, where `rounded` is n + rounder and both x and the result are normal.
template <class V>
FUSE_FN V scaled(const V& x, const V& rounded) {
  return reinterpret<ElementOf<V>>(bits_of(x) + (bits_of(rounded) << FormatOf<V>::mantissa));
}

// An unevaluated sum, with twice the precision of V.
template <class V>
struct Long {
  V high, low;
};

// a + b exactly, where a is zero or no smaller than b.
template <class V>
FUSE_FN Long<V> ordered_sum(const V& a, const V& b) {
  V sum = a + b;
  return {sum, (a - sum) + b};
}

// a * b + c, where the two nearly cancel. This is accurate without a fused multiply-add too.
template <class V>
FUSE_FN V residual(const V& a, const V& b, const V& c) {
  if constexpr (FUSE_HAS_FMA) {
    return fma(a, b, c);
  } else {
    constexpr auto top = ~typename FormatOf<V>::Bits(0) << (FormatOf<V>::mantissa + 2) / 2;
    V a1 = reinterpret<ElementOf<V>>(bits_of(a) & top), a2 = a - a1;
    V b1 = reinterpret<ElementOf<V>>(bits_of(b) & top), b2 = b - b1;
    return (((a1 * b1 + c) + a1 * b2) + a2 * b1) + a2 * b2;
  }
}

template <class V>
FUSE_FN Long<V> long_product(const V& a, const V& b) {
  V product = a * b;
  return {product, residual(a, b, -product)};
}

template <class F, class... V>
FUSE_NOINLINE auto call(F f, const V&... x) {
  return f(x...);
}

// Passing copies leaves the originals in registers. They are made part by part, because GCC copies
// a whole struct in narrower pieces, which stalls the loads that follow.
template <class F, class... V>
FUSE_FN auto out_of_line(F f, const V&... x) {
  return call(f, map_parts<V>([](auto part) FUSE_INLINE { return part; }, x)...);
}

// `result`, with `f(x...)` in the lanes that are `rare`. The call is kept off the hot path.
template <class V, class M, class F, class... X>
FUSE_FN V patched(const V& result, const M& rare, F f, const X&... x) {
  if (FUSE_RARELY(rare)) return where(rare, out_of_line(f, x...), result);
  return result;
}

// The same, with one of the C library's scalar functions.
#define FUSE_PATCHED_BY_LIBM(name, result, rare, ...)                                           \
  patched(                                                                                      \
      result, rare,                                                                             \
      [](const auto&... v) FUSE_INLINE {                                                        \
        return map_lanes([](auto... s) { return ElementOf<V>(__builtin_##name(s...)); }, v...); \
      },                                                                                        \
      __VA_ARGS__)

}  // namespace fuse::simd_math
