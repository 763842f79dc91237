// Transcendental functions of c128, with the special values and branch cuts of C99's Annex G.
// elementary.h computes c64 through these too. They are large, so kernels call them out of line.
#pragma once

#include "math/real.h"

namespace fuse::complex_math {

template <int N>
using Z = Vec<c128, N>;
template <int N>
using Real = Vec<f64, N>;

constexpr f64 ln2 = 0.6931471805599453, ln2_rest = 2.3190468138462996e-17;
constexpr f64 half_pi = 1.5707963267948966;
constexpr f64 huge = 0x1p500;  // squares overflow soon after this

// What `a * b` loses to rounding.
template <int N>
FUSE_FN Real<N> product_error(const Real<N>& a, const Real<N>& b) {
#if FUSE_HAS_FMA
  return fma(a, b, -(a * b));
#else
  auto top = [](const Real<N>& v)
                 FUSE_INLINE { return reinterpret<f64>((bits_of(v) + (1 << 26)) >> 27 << 27); };
  auto a1 = top(a), a0 = a - a1, b1 = top(b), b0 = b - b1;
  return (a1 * b1 - a * b) + a1 * b0 + a0 * b1 + a0 * b0;
#endif
}

template <int N>
FUSE_FN Z<N> swapped(const Z<N>& z) {
  return {z.im, z.re};
}

// The larger part's size, skipping a NaN.
template <int N>
FUSE_FN Real<N> larger_part(const Z<N>& z) {
  return fmax(fabs(z.re), fabs(z.im));
}

// cos y + i sin y.
template <int N>
FUSE_NOINLINE Z<N> turn(Real<N> y) {
  return {real_math::cos(y), real_math::sin(y)};
}

// Its sign follows NumPy 2: z / |z|, with one infinite part taken as the whole direction.
template <int N>
FUSE_NOINLINE Z<N> sign(Z<N> z) {
  auto large = larger_part(z);
  auto scale = where(large > huge, 0x1p-100, where(large < 1 / huge, 0x1p100, 1));
  auto x = z.re * scale, y = z.im * scale, size = real_math::hypot(x, y);
  auto axis = make_complex(where(isinf(x), copysign(splat<N>(1.0), x), 0),
                           where(isinf(y), copysign(splat<N>(1.0), y), 0));
  return where(isinf(x) ^ isinf(y), axis, where(size == 0, c128{}, Z<N>{x / size, y / size}));
}

template <int N>
FUSE_NOINLINE Z<N> sqrt(Z<N> z) {
  auto large = larger_part(z);
  auto root_scale = where(large > huge, 0x1p50, where(large < 1 / huge, 0x1p-50, 1));
  auto scale = where(large > huge, 0x1p-100, where(large < 1 / huge, 0x1p100, 1));
  auto x = fabs(z.re) * scale;
  auto major = fuse::sqrt((x + real_math::hypot(x, z.im * scale)) * 0.5) * root_scale;
  auto minor = where(major == 0, 0, fabs(z.im) / (major + major));
  auto left = z.re < 0;
  return {where(isinf(z.im), infinity<f64>(), where(left, minor, major)),
          where(isinf(z.im), z.im, copysign(where(left, major, minor), z.im))};
}

// `power(z.re)` in a direction. A size that would overflow is applied as two square roots.
template <int N, class F>
FUSE_FN Z<N> grown(const Z<N>& z, const Z<N>& direction, F power, f64 limit) {
  auto twice = z.re > limit;
  auto first = power(where(twice, z.re * 0.5, z.re)), second = where(twice, first, 1);
  auto re = first * direction.re * second, im = first * direction.im * second;
  auto lost = isinf(z.re) & ~isfinite(z.im);
  im = where(lost & (z.re < 0), copysign(first, z.im), im);
  return {where(lost, first, re), where(z.im == 0, z.im, im)};
}

template <int N>
FUSE_NOINLINE Z<N> exp(Z<N> z) {
  return grown(z, turn(z.im), [](const Real<N>& x) FUSE_INLINE { return real_math::exp(x); }, 709);
}

template <int N>
FUSE_NOINLINE Z<N> exp2(Z<N> z) {
  auto rest = where(fabs(z.im) < 0x1p60, product_error(z.im, splat<N>(ln2)) + z.im * ln2_rest, 0);
  auto direction = turn(z.im * ln2) * turn(rest);
  return grown(z, direction, [](const Real<N>& x) FUSE_INLINE { return real_math::exp2(x); }, 1023);
}

template <int N>
FUSE_NOINLINE Z<N> expm1(Z<N> z) {
  auto whole = complex_math::exp(z);
  auto half_sine = turn(z.im * 0.5).im;
  auto less_one = real_math::expm1(z.re);
  auto direction = turn(z.im);
  auto re = fma(less_one, direction.re, -2 * half_sine * half_sine);
  auto cancels = (z.re > -0.7) & (z.re < 40) & (direction.re > 0.3);
  // C has no such function, so infinite and NaN arguments give what NumPy's formula does.
  return {where(isfinite(z) & ~cancels, whole.re - 1, re),
          where(isfinite(z), whole.im, (less_one + 1) * direction.im)};
}

// log |z|.
template <int N>
FUSE_NOINLINE Real<N> log_size(Z<N> z) {
  auto large = larger_part(z), small = minimum(fabs(z.re), fabs(z.im));
  auto scale = where(large > huge, 0x1p-100, where(large < 1 / huge, 0x1p100, 1));
  auto offset = where(large > huge, 100 * ln2, where(large < 1 / huge, -100 * ln2, 0));
  auto far = real_math::log(real_math::hypot(z.re * scale, z.im * scale)) + offset;
  // Near the unit circle, |z|^2 - 1 is formed with the squares' lost digits.
  auto excess = (large * large - 1 + small * small) +
                (product_error(large, large) + product_error(small, small));
  return where((large > 0.7) & (large < 2), 0.5 * real_math::log1p(excess), far);
}

template <int N>
FUSE_NOINLINE Real<N> angle(Real<N> y, Real<N> x) {
  return real_math::arctan2(y, x);
}

template <int N>
FUSE_FN Z<N> log(const Z<N>& z) {
  return {log_size(z), angle(z.im, z.re)};
}

template <int N>
FUSE_FN Z<N> log2(const Z<N>& z) {
  return {log_size(z) * 1.4426950408889634, angle(z.im, z.re) * 1.4426950408889634};
}

template <int N>
FUSE_FN Z<N> log10(const Z<N>& z) {
  return {log_size(z) * 0.4342944819032518, angle(z.im, z.re) * 0.4342944819032518};
}

template <int N>
FUSE_NOINLINE Z<N> log1p(Z<N> z) {
  auto x = 1 + z.re, lost = z.re - (x - 1);
  auto far = complex_math::log(make_complex(x, z.im));
  far.re += where((lost != 0) & (larger_part(z) < 4), lost * x / (x * x + z.im * z.im), 0);
  auto near = 0.5 * real_math::log1p(fma(z.re, z.re, fma(z.im, z.im, 2 * z.re)));
  return {where((z.re > -0.3) & (larger_part(z) < 1), near, far.re), far.im};
}

// (cosh x cos y, sinh x sin y) if `Even`, and otherwise (sinh x cos y, cosh x sin y).
template <bool Even, int N>
FUSE_NOINLINE Z<N> hyperbolic(Z<N> z) {
  auto x = z.re, y = z.im;
  auto twice = fabs(x) > 709;
  auto root = real_math::exp(fabs(x) * 0.5), second = where(twice, root, 1);
  auto even = where(twice, root * 0.5, real_math::cosh(x));
  auto odd = where(twice, copysign(even, x), real_math::sinh(x));
  auto direction = turn(y);
  auto re = (Even ? even : odd) * direction.re * second;
  auto im = (Even ? odd : even) * direction.im * second;
  re = where(isinf(x) & ~isfinite(y), fabs(x), re);
  if constexpr (Even) {
    im = where((x == 0) & ~isfinite(y), 0, im);
    return {re, where(y == 0, where(x == x, copysign(splat<N>(0.0), x) * y, y), im)};
  } else {
    return {where((x == 0) & ~isfinite(y), x, re), where(y == 0, y, im)};
  }
}

template <int N>
FUSE_FN Z<N> sinh(const Z<N>& z) {
  return hyperbolic<false>(z);
}

template <int N>
FUSE_FN Z<N> cosh(const Z<N>& z) {
  return hyperbolic<true>(z);
}

// (tanh x + i tan y) / (1 + i tanh x tan y), with no difference that cancels.
template <int N>
FUSE_NOINLINE Z<N> tanh(Z<N> z) {
  auto x = z.re, y = z.im;
  auto h = real_math::tanh(x), t = real_math::tan(y), c = real_math::cosh(x), both = h * t;
  auto below = fma(both, both, 1), h2 = h * h;
  auto flat = where(h2 < 0.5, fma(-h, h, 1), 1 / c / c);  // 1 - h^2
  auto re = fma(both, t, h) / below, im = t * flat / below;
  re = where(isinf(x) | (x == 0), h, re);
  im = where(isinf(x) & ~isfinite(y), copysign(splat<N>(0.0), y), im);
  return {re, where(y == 0, y, im)};
}

template <int N>
FUSE_FN Z<N> sin(const Z<N>& z) {
  return swapped(hyperbolic<false>(swapped(z)));
}

template <int N>
FUSE_FN Z<N> cos(const Z<N>& z) {
  return hyperbolic<true>(make_complex(-z.im, z.re));
}

template <int N>
FUSE_FN Z<N> tan(const Z<N>& z) {
  return swapped(complex_math::tanh(swapped(z)));
}

// The real part of arccos if `Cosine`, or else of arcsin, and the imaginary part of arcsin. These
// are Kahan's forms in the square roots of 1 - z and 1 + z, whose terms never cancel.
template <bool Cosine, int N>
FUSE_NOINLINE Z<N> inverse_sine(Z<N> z) {
  auto x = z.re, y = fabs(z.im), large = larger_part(z);
  auto p = complex_math::sqrt(make_complex(1 - x, y));
  auto q = complex_math::sqrt(make_complex(1 + x, y));
  auto far = large > huge, tiny = (fabs(x) < 0x1p-27) & (y < 0x1p-27);
  auto im = real_math::arcsinh(fma(p.re, q.im, p.im * q.re));
  im = where(tiny, y, im);
  if (any(far)) im = where(far, log_size(z) + ln2, im);
  Real<N> re;
  if constexpr (Cosine) {
    re = angle(where(far, y, p.re), where(far, x, q.re)) * where(far, 1.0, 2.0);
  } else {
    re = angle(x, where(far, y, fma(p.re, q.re, p.im * q.im)));
  }
  return {where(x == 0, Cosine ? splat<N>(half_pi) : x, re), copysign(im, z.im)};
}

template <int N>
FUSE_FN Z<N> arcsin(const Z<N>& z) {
  return inverse_sine<false>(z);
}

template <int N>
FUSE_FN Z<N> arccos(const Z<N>& z) {
  return conjugate(inverse_sine<true>(z));
}

template <int N>
FUSE_FN Z<N> arcsinh(const Z<N>& z) {
  return swapped(inverse_sine<false>(swapped(z)));
}

template <int N>
FUSE_FN Z<N> arccosh(const Z<N>& z) {
  auto w = inverse_sine<true>(z);
  return {fabs(w.im), where(isnan(z.im), w.re, copysign(w.re, z.im))};
}

template <int N>
FUSE_NOINLINE Z<N> arctanh(Z<N> z) {
  auto x = fabs(z.re), y = fabs(z.im), gap = 1 - x;
  auto re = 0.25 * real_math::log1p(4 * x / fma(gap, gap, y * y));
  auto im = 0.5 * angle(2 * y, fma(-y, y, where(x < 0.5, fma(-x, x, 1), gap * (1 + x))));
  auto pole = (x == 1) & (y < 1 / huge), far = larger_part(z) > huge;
  if (any(pole | far)) {
    auto size = real_math::hypot(x * 0.5, y * 0.5);
    re = where(pole, 0.5 * (ln2 - real_math::log(y)), re);
    re = where(far, where(isinf(z), 0, x * 0.25 / size / size), re);
    im = where(far & (y == y) & ((x == x) | isinf(y)), half_pi, im);
  }
  auto tiny = (x < 0x1p-27) & (y < 0x1p-27);
  return where(tiny, z, Z<N>{copysign(where(x == 0, x, re), z.re), copysign(im, z.im)});
}

template <int N>
FUSE_FN Z<N> arctan(const Z<N>& z) {
  return swapped(complex_math::arctanh(swapped(z)));
}

// C's product, in which an infinite factor gives an infinite result where the formula gives NaNs.
template <int N>
FUSE_FN Z<N> c_product(const Z<N>& x, const Z<N>& y) {
  auto formula = [](const Z<N>& a, const Z<N>& b) FUSE_INLINE {
    return make_complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
  };
  auto direction = [](const Z<N>& z) FUSE_INLINE {
    auto part = [&](const Real<N>& v) FUSE_INLINE {
      return copysign(where(isinf(v), 1, where(isinf(z) | isnan(v), 0, v)), v);
    };
    return make_complex(part(z.re), part(z.im));
  };
  auto plain = formula(x, y), again = formula(direction(x), direction(y));
  auto lost = isnan(plain.re) & isnan(plain.im) & (isinf(x) | isinf(y));
  return where(lost, make_complex(again.re * infinity<f64>(), again.im * infinity<f64>()), plain);
}

// As in NumPy, a whole exponent below 100 is done by multiplying, so small powers are exact.
template <int N>
FUSE_NOINLINE Z<N> power(Z<N> z, Z<N> w) {
  auto whole = (w.im == 0) & (fabs(w.re) < 100) & (w.re == trunc(w.re));
  auto count = cast<i32>(where(whole, fabs(w.re), 0));
  auto one = splat<N>(c128{1, 0}), result = one, base = z;
  auto untouched = (w.re > 0) & (w.re < 4);  // NumPy does not start these from 1
  for (; any(count != 0); count >>= 1) {
    auto odd = (count & 1) != 0;
    result = where(odd, where(untouched, base, result * base), result);
    untouched &= ~detail::mask_for<f64>(odd);
    base = base * base;
  }
  if (any(w.re < 0)) result = where(w.re < 0, one / result, result);
  if (!all(whole)) {
    result = where(whole, result, complex_math::exp(c_product(w, complex_math::log(z))));
  }
  auto of_zero = where(w.re > 0, 0, splat<N>(not_a_number<f64>()));
  result = where(detail::is_nonzero(z), result, make_complex(of_zero, of_zero));
  return where(detail::is_nonzero(w), result, one);
}

}  // namespace fuse::complex_math
