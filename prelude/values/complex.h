// Complex arithmetic, order and classification, by NumPy's formulas.
#pragma once

#include "values/floating.h"

namespace fuse {

template <class T, int N>
using Complexes = Vec<Complex<T>, N>;

template <class T, int N>
FUSE_FN Complexes<T, N> make_complex(const Vec<T, N>& re, const Vec<T, N>& im) {
  return {re, im};
}

#define FUSE_UNARY(name, result)                \
  template <class T, int N>                     \
  FUSE_FN auto name(const Complexes<T, N>& z) { \
    return result;                              \
  }
FUSE_UNARY(real, z.re)
FUSE_UNARY(imag, z.im)
FUSE_UNARY(conjugate, make_complex(z.re, -z.im))
FUSE_UNARY(operator-, make_complex(-z.re, -z.im))
FUSE_UNARY(rint, make_complex(rint(z.re), rint(z.im)))
FUSE_UNARY(isnan, isnan(z.re) | isnan(z.im))
FUSE_UNARY(isinf, isinf(z.re) | isinf(z.im))
FUSE_UNARY(isfinite, isfinite(z.re) & isfinite(z.im))
#undef FUSE_UNARY

#define FUSE_BINARY(op, result)                                                  \
  template <class T, int N>                                                      \
  FUSE_FN auto operator op(const Complexes<T, N>& x, const Complexes<T, N>& y) { \
    return result;                                                               \
  }
FUSE_BINARY(+, make_complex(x.re + y.re, x.im + y.im))
FUSE_BINARY(-, make_complex(x.re - y.re, x.im - y.im))
// NumPy also fuses these, where the processor can.
FUSE_BINARY(*, make_complex(fma(x.re, y.re, -(x.im* y.im)), fma(x.re, y.im, (x.im * y.re))))
FUSE_BINARY(==, (x.re == y.re) & (x.im == y.im))
FUSE_BINARY(!=, ~(x == y))
// By real part and then imaginary part. Any NaN makes it false.
FUSE_BINARY(<, where(x.re == y.re, x.im < y.im, (x.re < y.re) & ~isnan(x.im) & ~isnan(y.im)))
FUSE_BINARY(<=, (x < y) | (x == y))
FUSE_BINARY(>, y < x)
FUSE_BINARY(>=, y <= x)
#undef FUSE_BINARY

// Smith's method, which divides through by the divisor's larger part.
template <class T, int N>
FUSE_FN Complexes<T, N> operator/(const Complexes<T, N>& x, const Complexes<T, N>& y) {
  auto flat = fabs(y.re) >= fabs(y.im);
  auto large = where(flat, y.re, y.im), small = where(flat, y.im, y.re);
  auto ratio = small / large, scale = 1 / (large + small * ratio);
  auto re = where(flat, x.re + x.im * ratio, x.re * ratio + x.im);
  auto im = where(flat, x.im - x.re * ratio, x.im * ratio - x.re);
  return where(detail::is_nonzero(y), make_complex(re * scale, im * scale),
               make_complex(x.re * infinity<T>(), x.im * infinity<T>()));
}

template <class T, int N>
FUSE_FN Complexes<T, N> reciprocal(const Complexes<T, N>& z) {
  auto flat = fabs(z.re) >= fabs(z.im);
  auto large = where(flat, z.re, z.im), small = where(flat, z.im, z.re);
  auto ratio = small / large, size = large + small * ratio;
  return {where(flat, 1, ratio) / size, -where(flat, ratio, 1) / size};
}

// Unlike `maximum`, NumPy's clip does not look for a NaN in a bound that the real parts settle.
template <class T, int N>
FUSE_FN Complexes<T, N> clip(const Complexes<T, N>& z, const Complexes<T, N>& low,
                             const Complexes<T, N>& high) {
  auto above = [](const Complexes<T, N>& x, const Complexes<T, N>& y)
                   FUSE_INLINE { return where(x.re == y.re, x.im > y.im, x.re > y.re); };
  auto raised = where(isnan(z) | above(z, low), z, low);
  return where(isnan(raised) | above(high, raised), raised, high);
}

}  // namespace fuse
