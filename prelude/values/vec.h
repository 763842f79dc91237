// Vec<T, N>: N lanes, held in parts. A part is a SIMD register on the CPU and a scalar on a GPU.
// Parts are never wider than a register, because GCC handles wider vectors one lane at a time.
#pragma once

#include "values/types.h"

namespace fuse {

#if FUSE_GPU
#define FUSE_HAS_FMA 1
#define FUSE_HAS_ROUNDING 1
#define FUSE_HAS_WIDE_CASTS 1
#define FUSE_LANE_SHIFT_BYTES 1
template <class T, int Lanes>
using PartOf = T;
template <class T>
constexpr int register_lanes = 1;
#else
template <class T, int Lanes>
using PartOf = target::Part<T, Lanes>;
template <class T>
constexpr int register_lanes = FUSE_VECTOR_BYTES / sizeof(T);
#endif

template <class T, int N>
struct Vec;

// What comparing lanes of T gives. Single lanes have no width to keep, and use plain `bool`.
template <class T, int N>
using Mask = Vec<Choose<FUSE_GPU || N == 1 || sizeof(T) == 1, bool, Flag<sizeof(T)>>, N>;

template <class T, int N>
FUSE_FN Vec<bool, N> to_bools(const Vec<T, N>& mask);

template <class T, int N>
struct Vec {
  using Element = Choose<is_bool<T>, bool, T>;
  static constexpr int lanes = N;
  static constexpr int width = N < register_lanes<T> ? N : register_lanes<T>;  // lanes in a part
  static constexpr int parts = N / width;
  // In a SIMD register, true is all ones. A float below 32 bits is held as its bits.
  using Lane = Choose<is_bool<T>, Choose<width == 1, bool, Int<sizeof(T)>>,
                      Choose<is_coded<T>, UInt<sizeof(T)>, T>>;
  using Part = PartOf<Lane, width>;

  // HIP's compiler passes a struct of one bool through memory, unless it has padding.
  alignas(FUSE_GPU&& is_same<Part, bool>&& N == 1 ? 2 : alignof(Part)) Part part[parts];

  FUSE_FN Element operator[](int i) const {
    if constexpr (width == 1) {
      return element(part[i]);
    } else {
      return element(part[i / width][i % width]);
    }
  }

  FUSE_FN void set(int i, Element x) {
    if constexpr (width == 1) {
      part[i] = lane(x);
    } else {
      part[i / width][i % width] = lane(x);
    }
  }

  static FUSE_FN Lane lane(Element x) {
    if constexpr (is_coded<T>) {
      return x.bits;
    } else if constexpr (is_bool<T> && width > 1) {
      return -Lane(x);
    } else {
      return x;
    }
  }

  static FUSE_FN Element element(Lane x) {
    if constexpr (is_coded<T>) {
      return {x};
    } else {
      return x;
    }
  }

  template <class B, If<is_same<B, bool> && is_bool<T>> = 0>
  FUSE_FN operator Vec<B, N>() const {
    return to_bools(*this);
  }
};

template <class T, int N>
struct Vec<Complex<T>, N> {
  using Element = Complex<T>;
  static constexpr int lanes = N;

  Vec<T, N> re, im;

  FUSE_FN Element operator[](int i) const { return {re[i], im[i]}; }

  FUSE_FN void set(int i, Element z) {
    re.set(i, z.re);
    im.set(i, z.im);
  }
};

template <class V>
using ElementOf = typename V::Element;

template <class X>
constexpr bool is_vec = false;
template <class T, int N>
constexpr bool is_vec<Vec<T, N>> = true;

namespace detail {

template <int I, class F, class... V>
FUSE_FN auto on_part(F f, const V&... x) {
  return f(x.part[I]...);
}

template <class R, int... I, class F, class... V>
FUSE_FN R on_parts(Indices<I...>, F f, const V&... x) {
  return {{(typename R::Part)on_part<I>(f, x...)...}};
}

template <class V, int First, class F, int... I>
FUSE_FN typename V::Part make_part(F f, Indices<I...>) {
  return typename V::Part{V::lane(f(First + I))...};
}

template <class V, class F, int... I>
FUSE_FN V make_parts(F f, Indices<I...>) {
  return {{make_part<V, I * V::width>(f, Count<V::width>{})...}};
}

template <class R, class X, int... I>
FUSE_FN R repeat(X x, Indices<I...>) {
  return R{((void)I, x)...};
}

template <class V, int... I>
FUSE_FN auto union_of_parts(const V& mask, Indices<I...>) {
  return (mask.part[I] | ...);
}

}  // namespace detail

// The R whose every part is `f` of the same part of each argument. The usual counts are spelt out,
// because a compiler's time goes by the number of functions that it instantiates.
template <class R, class F, class... V>
FUSE_FN R map_parts(F f, const V&... x) {
#define FUSE_PART(i) (typename R::Part) f(x.part[i]...)
  if constexpr (R::parts == 1) {
    return {{FUSE_PART(0)}};
  } else if constexpr (R::parts == 2) {
    return {{FUSE_PART(0), FUSE_PART(1)}};
  } else if constexpr (R::parts == 4) {
    return {{FUSE_PART(0), FUSE_PART(1), FUSE_PART(2), FUSE_PART(3)}};
  } else {
    return detail::on_parts<R>(Count<R::parts>{}, f, x...);
  }
#undef FUSE_PART
}

// The Vec whose lane i is `f(i)`, unrolled.
template <class T, int N, class F>
FUSE_FN Vec<T, N> generate(F f) {
  if constexpr (is_complex<T>) {
    using Real = decltype(T::re);
    return {generate<Real, N>([&](int i) FUSE_INLINE { return f(i).re; }),
            generate<Real, N>([&](int i) FUSE_INLINE { return f(i).im; })};
  } else {
    return detail::make_parts<Vec<T, N>>(f, Count<Vec<T, N>::parts>{});
  }
}

// Calls a scalar function on each lane. The CPU loops, to keep rare and slow paths small.
template <class F, class V, class... Rest>
FUSE_FN auto map_lanes(F f, const V& x, const Rest&... rest) {
  using R = decltype(f(x[0], rest[0]...));
#if FUSE_GPU
  return generate<R, V::lanes>([&](int i) FUSE_INLINE { return f(x[i], rest[i]...); });
#else
  // Copies are indexed, so that the originals can stay in registers.
  return [&](auto... copies) FUSE_INLINE {
    Vec<R, V::lanes> result{};
    _Pragma("GCC unroll 1") for (int i = 0; i < V::lanes; ++i) result.set(i, f(copies[i]...));
    return result;
  }(x, rest...);
#endif
}

template <int N, class T>
FUSE_FN Vec<T, N> splat(T x) {
  using V = Vec<T, N>;
  if constexpr (is_complex<T>) {
    return {splat<N>(x.re), splat<N>(x.im)};
  } else {
    auto part = detail::repeat<typename V::Part>(V::lane(x), Count<V::width>{});
    return detail::repeat<V>(part, Count<V::parts>{});
  }
}

// `x` as a V: a scalar is converted and repeated, and a Vec is left as it is.
template <class V, class X>
FUSE_FN auto like(const X& x) {
  if constexpr (is_vec<X>) {
    return x;
  } else {
    return splat<V::lanes>(ElementOf<V>(x));
  }
}

// 0, 1, ..., N - 1.
template <class T, int N>
FUSE_FN Vec<T, N> iota() {
  return generate<T, N>([](int i) FUSE_INLINE { return T(i); });
}

template <class T, int N>
FUSE_FN bool any(const Vec<T, N>& mask) {
  static_assert(is_bool<T>);
  auto merged = detail::union_of_parts(mask, Count<Vec<T, N>::parts>{});
#if FUSE_GPU
  return merged;
#else
  return target::any(merged);
#endif
}

// The same bits as another type, with a mask's lanes taken as they are held.
template <class To, class T, int N>
FUSE_FN Vec<To, N> reinterpret(const Vec<T, N>& x) {
  using R = Vec<To, N>;
  return map_parts<R>([](auto p) FUSE_INLINE { return __builtin_bit_cast(typename R::Part, p); },
                      x);
}

}  // namespace fuse
