// Accumulators for reductions and scans. Routines feed and merge them in many orders, so none lets
// the order show beyond rounding. docs/kernels.md lists their members.
#pragma once

#include "values/memory.h"
#include "values/complex.h"

namespace fuse {
namespace reduction {

// The type that sums and products are kept in, and the one that extremes are.
template <class T>
using Wide = Choose<is_complex<T>, c128, Choose<is_float<T> || is_half<T>, f64, T>>;
template <class T>
using Ordered = Choose<is_half<T>, f32, Choose<is_bool<T>, u8, T>>;

// `f` of two fields. It sees the parts of a complex field one at a time.
template <class F, class V>
FUSE_FN V zip(F f, const V& x, const V& y) {
  if constexpr (is_complex<ElementOf<V>>) {
    return {f(x.re, y.re), f(x.im, y.im)};
  } else {
    return f(x, y);
  }
}

template <class T, int N>
FUSE_FN Vec<T, N> whole_number(int x) {
  if constexpr (is_complex<T>) {
    return splat<N>(T{f64(x), 0});
  } else {
    return splat<N>(T(x));
  }
}

template <class T, int N>
FUSE_FN auto has_nan(const Vec<T, N>& x) {
  if constexpr (is_complex<T>) {
    return has_nan(x.re) | has_nan(x.im);
  } else {
    return x != x;
  }
}

// Whether `x` is strictly further out than `y`; never with a NaN. Complex values sort by real part.
template <bool Greatest, class T, int N>
FUSE_FN auto beats(const Vec<T, N>& x, const Vec<T, N>& y) {
  if constexpr (is_complex<T>) {
    auto ahead = beats<Greatest>(x.re, y.re) | ((x.re == y.re) & beats<Greatest>(x.im, y.im));
    return ahead & ~(has_nan(x) | has_nan(y));
  } else if constexpr (Greatest) {
    return x > y;
  } else {
    return x < y;
  }
}

// The value that beats nothing.
template <bool Greatest, class T>
FUSE_FN T worst() {
  if constexpr (is_complex<T>) {
    return {worst<Greatest, decltype(T::re)>(), worst<Greatest, decltype(T::re)>()};
  } else if constexpr (is_float<T>) {
    return Greatest ? -infinity<T>() : infinity<T>();
  } else {
    constexpr T lowest = is_signed<T> ? T(1ull << (8 * sizeof(T) - 1)) : T(0);
    return Greatest ? lowest : T(~lowest);
  }
}

template <class T>
FUSE_FN T missing() {
  if constexpr (is_complex<T>) {
    return {missing<decltype(T::re)>(), missing<decltype(T::re)>()};
  } else {
    return not_a_number<T>();
  }
}

template <class T, int N, bool Greatest, bool SkipsNan>
struct Extreme {
  using Held = Ordered<T>;
  using V = Vec<Held, N>;
  static constexpr bool skips = SkipsNan && !is_integer<Held>;

  V best = splat<N>(identity());

  static FUSE_FN Held identity() {
    if constexpr (skips) {
      return missing<Held>();
    } else {
      return worst<Greatest, Held>();
    }
  }

  FUSE_FN void take(const V& x) {
    if constexpr (skips) {
      best = where(beats<Greatest>(x, best) | has_nan(best), x, best);
    } else if constexpr (is_complex<T> || V::lanes == 1 || FUSE_GPU) {
      best = where((beats<Greatest>(x, best) | has_nan(x)) & ~has_nan(best), x, best);
    } else {
      // In this form it is one instruction, which keeps a NaN in `best`. All ones is a NaN.
      auto further = [](auto a, auto b) FUSE_INLINE {
        if constexpr (Greatest) {
          return a > b ? a : b;
        } else {
          return a < b ? a : b;
        }
      };
      best = map_parts<V>(further, x, best);
      if constexpr (is_float<Held>) {
        best = reinterpret<Held>(bits_of(best) | reinterpret<UInt<sizeof(Held)>>(has_nan(x)));
      }
    }
  }

  FUSE_FN void add(const Vec<T, N>& x) { take(cast<Held>(x)); }
  FUSE_FN void merge(const Extreme& other) { take(other.best); }
  FUSE_FN Vec<T, N> result() const { return cast<T>(best); }
  template <class F>
  FUSE_FN void combine(F f, const Extreme& other) {
    best = zip(f, best, other.best);
  }
};

// A NaN beats every number, and of equals the lowest position wins.
template <class T, int N, bool Greatest>
struct Position {
  using Held = Ordered<T>;
  using V = Vec<Held, N>;
  using Lane = UInt<sizeof(Held) / (is_complex<T> ? 2 : 1)>;

  Vec<i64, N> position = splat<N>(worst<false, i64>());
  V best = splat<N>(worst<Greatest, Held>());

  FUSE_FN void take(const V& x, const Vec<i64, N>& at) {
    auto wins = beats<Greatest>(x, best), loses = beats<Greatest>(best, x);
    if (!FUSE_GPU && all(loses)) return;  // as nearly always, some way into a long row
    // Ties and NaNs are rare, and comparing positions is slow on a CPU.
    if (FUSE_GPU || any(~(wins | loses))) {
      wins = wins | (has_nan(x) & ~has_nan(best));
      loses = loses | (has_nan(best) & ~has_nan(x));
      wins = wins | (~loses & detail::mask_for<Lane>(at < position));
    }
    best = where(wins, x, best);
    position = where(wins, at, position);
  }

  FUSE_FN void add(const Vec<T, N>& x, const Vec<i64, N>& at) { take(cast<Held>(x), at); }
  FUSE_FN void merge(const Position& other) { take(other.best, other.position); }
  FUSE_FN Vec<i64, N> result() const { return position; }
  template <class F>
  FUSE_FN void combine(F f, const Position& other) {
    position = f(position, other.position);
    best = zip(f, best, other.best);
  }
};

// Integers, which wrap, and sums of floats that have a wider type to grow in.
template <class T, int N, bool Multiplies>
struct Plain {
  using V = Vec<Wide<T>, N>;

  V total = whole_number<Wide<T>, N>(Multiplies);

  FUSE_FN void take(const V& x) {
    if constexpr (Multiplies) {
      total = total * x;
    } else {
      total = zip([](const auto& a, const auto& b) FUSE_INLINE { return a + b; }, total, x);
    }
  }

  FUSE_FN void add(const Vec<T, N>& x) { take(cast<Wide<T>>(x)); }
  FUSE_FN void merge(const Plain& other) { take(other.total); }
  FUSE_FN Vec<T, N> result() const { return cast<T>(total); }
  template <class F>
  FUSE_FN void combine(F f, const Plain& other) {
    total = zip(f, total, other.total);
  }
};

// A sum of f64 or c128 that keeps what each addition rounds away, by Knuth's two-sum.
template <class T, int N>
struct Compensated {
  using V = Vec<T, N>;
  using Real = Vec<f64, N>;

  V total = whole_number<T, N>(0), lost = whole_number<T, N>(0);

  static FUSE_FN void two_sum(Real& total, Real& lost, const Real& x) {
    Real sum = total + x, taken = sum - total;
    // fma(a, -1, b) is exactly b - a, and runs on units that would be idle.
    lost = lost + (fma(fma(taken, -1, sum), -1, total) + fma(taken, -1, x));
    total = sum;
  }

  FUSE_FN void add(const V& x) {
    if constexpr (is_complex<T>) {
      two_sum(total.re, lost.re, x.re);
      two_sum(total.im, lost.im, x.im);
    } else {
      two_sum(total, lost, x);
    }
  }

  FUSE_FN void merge(const Compensated& other) {
    lost = zip([](const Real& a, const Real& b) FUSE_INLINE { return a + b; }, lost, other.lost);
    add(other.total);
  }

  // Once the total is not finite, `lost` is a NaN.
  FUSE_FN V result() const {
    auto mend = [](const Real& a, const Real& b) FUSE_INLINE { return where(b == b, a + b, a); };
    return zip(mend, total, lost);
  }

  template <class F>
  FUSE_FN void combine(F f, const Compensated& other) {
    total = zip(f, total, other.total);
    lost = zip(f, lost, other.lost);
  }
};

// A product of floats, as `value` times 2^(700 * `scale`). Without the scale, a lane that met only
// the large factors of a modest product would overflow.
template <class T, int N>
struct Scaled {
  using V = Vec<Wide<T>, N>;
  using Real = Vec<f64, N>;

  V value = whole_number<Wide<T>, N>(1);
  Real scale = splat<N>(0.0);

  template <class M>
  static FUSE_FN V shifted(const V& x, const M& up, const M& down) {
    Real factor = where(up, 0x1p700, where(down, 0x1p-700, 1.0));
    return zip([&](const Real& a, const Real&) FUSE_INLINE { return a * factor; }, x, x);
  }

  // `x` brought near enough to 1 that two such values can be multiplied.
  FUSE_FN V moderated(const V& x) {
    Real size;
    if constexpr (is_complex<T>) {
      size = fabs(x.re) + fabs(x.im);
    } else {
      size = fabs(x);
    }
    auto small = size < 0x1p-400, large = size > 0x1p400;
    scale = scale + where(large, 1.0, where(small, -1.0, 0.0));
    return shifted(x, small, large);
  }

  FUSE_FN void take(const V& x) {
    if constexpr (is_complex<T>) {
      value = moderated({value.re * x.re - value.im * x.im, value.re * x.im + value.im * x.re});
    } else {
      value = moderated(value * x);
    }
  }

  FUSE_FN void add(const Vec<T, N>& x) {
    if constexpr (is_same<T, Wide<T>>) {
      take(moderated(x));
    } else {
      take(cast<Wide<T>>(x));
    }
  }

  FUSE_FN void merge(const Scaled& other) {
    scale = scale + other.scale;
    take(other.value);
  }

  // Three steps take any value out of range.
  FUSE_FN Vec<T, N> result() const {
    V x = shifted(value, scale > 0, scale < 0);
    x = shifted(x, scale > 1, scale < -1);
    return cast<T>(shifted(x, scale > 2, scale < -2));
  }

  template <class F>
  FUSE_FN void combine(F f, const Scaled& other) {
    value = zip(f, value, other.value);
    scale = f(scale, other.scale);
  }
};

template <class T, int N>
using SumOf =
    Choose<is_bool<T>, Extreme<T, N, true, false>,
           Choose<is_same<T, f64> || is_same<T, c128>, Compensated<T, N>, Plain<T, N, false>>>;
template <class T, int N>
using ProdOf = Choose<is_bool<T>, Extreme<T, N, false, false>,
                      Choose<is_integer<T>, Plain<T, N, true>, Scaled<T, N>>>;

}  // namespace reduction

#define FUSE_REDUCER(Name, ...)                                  \
  template <class T, int N>                                      \
  struct Name : reduction::__VA_ARGS__ {                         \
    template <class F>                                           \
    static FUSE_FN Name zip(F f, const Name& x, const Name& y) { \
      Name result = x;                                           \
      result.combine(f, y);                                      \
      return result;                                             \
    }                                                            \
  };

FUSE_REDUCER(Sum, SumOf<T, N>)
FUSE_REDUCER(Prod, ProdOf<T, N>)
FUSE_REDUCER(Max, Extreme<T, N, true, false>)
FUSE_REDUCER(Min, Extreme<T, N, false, false>)
FUSE_REDUCER(FMax, Extreme<T, N, true, true>)
FUSE_REDUCER(FMin, Extreme<T, N, false, true>)
FUSE_REDUCER(ArgMax, Position<T, N, true>)
FUSE_REDUCER(ArgMin, Position<T, N, false>)

#undef FUSE_REDUCER

}  // namespace fuse
