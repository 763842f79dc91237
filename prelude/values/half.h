// float16. As in NumPy, each operation widens to f32 and rounds its result back.
#pragma once

#include "values/native.h"

namespace fuse {

#if FUSE_GPU

template <int N>
FUSE_FN Vec<f32, N> widen(const Vec<f16, N>& x) {
  return map_parts<Vec<f32, N>>([](u16 h) FUSE_INLINE { return target::half_to_float(h); }, x);
}

template <int N>
FUSE_FN Vec<f16, N> to_half(const Vec<f32, N>& x) {
  return map_parts<Vec<f16, N>>([](f32 v) FUSE_INLINE { return target::float_to_half(v); }, x);
}

template <int N>
FUSE_FN Vec<f16, N> to_half(const Vec<f64, N>& x) {
  return map_parts<Vec<f16, N>>([](f64 v) FUSE_INLINE { return target::double_to_half(v); }, x);
}

#else
#if FUSE_HAS_HALF

namespace detail {

template <class R, class V, int... I>
FUSE_FN R widened_halves(const V& x, Indices<I...>) {
  using Halves = PartOf<u16, R::width>;
  return {{target::widen_halves<typename R::Part>(
      target::slice<Halves, I * R::width % V::width * 2>(x.part[I * R::width / V::width]))...}};
}

template <class P, int... I>
FUSE_FN auto joined(P low, P high, Indices<I...>) {
  return __builtin_shufflevector(low, high, I...);
}

template <class R, class V, int... I>
FUSE_FN R narrowed_halves(const V& x, Indices<I...>) {
  auto narrow = [&](int i) FUSE_INLINE {
    return target::narrow_to_halves<PartOf<u16, V::width>>(x.part[i]);
  };
  if constexpr (V::parts == 1) {
    return {{narrow(0)}};
  } else {
    return {{joined(narrow(2 * I), narrow(2 * I + 1), Count<R::width>{})...}};
  }
}

}  // namespace detail

template <int N>
FUSE_FN Vec<f32, N> widen(const Vec<f16, N>& x) {
  return detail::widened_halves<Vec<f32, N>>(x, Count<Vec<f32, N>::parts>{});
}

template <int N>
FUSE_FN Vec<f16, N> to_half(const Vec<f32, N>& x) {
  return detail::narrowed_halves<Vec<f16, N>>(x, Count<Vec<f16, N>::parts>{});
}

#else

template <int N>
FUSE_FN Vec<f32, N> widen(const Vec<f16, N>& x) {
  auto bits = detail::convert<i32>(bits_of(x));
  auto size = bits & 0x7fff;
  auto normal = (size << 13) + where(size >= 0x7c00, 224 << 23, 112 << 23);
  auto subnormal = reinterpret<i32>(detail::convert<f32>(size) * 0x1p-24f);
  return reinterpret<f32>(where(size < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

template <int N>
FUSE_FN Vec<f16, N> to_half(const Vec<f32, N>& x) {
  auto size = fabs(x);
  auto bits = reinterpret<i32>(size);
  auto normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;  // ties go to even
  auto subnormal = reinterpret<i32>(size + 0.5f) - 0x3f000000;          // the add rounds to 2^-24
  auto finite = where(size < 0x1p-14f, subnormal, normal);
  auto result = where(size < 65520.0f, finite, where(isnan(x), 0x7e00, 0x7c00));
  return reinterpret<f16>(detail::convert<u16>(result | (reinterpret<i32>(x) >> 16 & 0x8000)));
}

#endif
#endif

namespace detail {

// Drops the low bits, and sets the last bit kept if any was set. Rounding that to a narrower type
// gives what rounding the original would.
template <int Dropped, class V>
FUSE_FN V round_to_odd(const V& bits) {
  constexpr i64 low = (1ll << Dropped) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

}  // namespace detail

#if !FUSE_GPU
template <int N>
FUSE_FN Vec<f16, N> to_half(const Vec<f64, N>& x) {
  return to_half(detail::convert<f32>(reinterpret<f64>(detail::round_to_odd<29>(bits_of(x)))));
}
#endif

template <int N>
FUSE_FN Vec<f16, N> operator-(const Vec<f16, N>& x) {
  return reinterpret<f16>(bits_of(x) ^ Format<f16>::sign);
}

#define FUSE_HALF_OPERATOR(op, finish)                                   \
  template <int N>                                                       \
  FUSE_FN auto operator op(const Vec<f16, N>& x, const Vec<f16, N>& y) { \
    return finish(widen(x) op widen(y));                                 \
  }
FUSE_HALF_OPERATOR(+, to_half)
FUSE_HALF_OPERATOR(-, to_half)
FUSE_HALF_OPERATOR(*, to_half)
FUSE_HALF_OPERATOR(/, to_half)
FUSE_HALF_OPERATOR(==, detail::mask_for<f16>)
FUSE_HALF_OPERATOR(!=, detail::mask_for<f16>)
FUSE_HALF_OPERATOR(<, detail::mask_for<f16>)
FUSE_HALF_OPERATOR(<=, detail::mask_for<f16>)
FUSE_HALF_OPERATOR(>, detail::mask_for<f16>)
FUSE_HALF_OPERATOR(>=, detail::mask_for<f16>)
#undef FUSE_HALF_OPERATOR

#define FUSE_HALF_CLASS(name, op)                              \
  template <int N>                                             \
  FUSE_FN Mask<f16, N> name(const Vec<f16, N>& x) {            \
    return reinterpret<i16>(fabs(x)) op Format<f16>::infinity; \
  }
FUSE_HALF_CLASS(isnan, >)
FUSE_HALF_CLASS(isinf, ==)
FUSE_HALF_CLASS(isfinite, <)
#undef FUSE_HALF_CLASS

}  // namespace fuse
