// The transcendental functors: f32 and f64 go to math/real.h, f16 is widened, and complex types go
// to math/complex.h at double precision. Their parameters are generic, so that an unqualified call
// inside those headers prefers the header's own function.
#pragma once

#include "math/complex.h"

namespace fuse {

#define FUSE_REAL(name)                                                \
  template <class V, class... Rest, If<!is_complex<ElementOf<V>>> = 0> \
  FUSE_FN V name(const V& x, const Rest&... rest) {                    \
    if constexpr (is_half<ElementOf<V>>) {                             \
      return to_half(real_math::name(widen(x), widen(rest)...));       \
    } else {                                                           \
      return real_math::name(x, rest...);                              \
    }                                                                  \
  }

#define FUSE_COMPLEX(name)                                                             \
  template <class V, class... Rest, If<is_complex<ElementOf<V>>> = 0>                  \
  FUSE_FN V name(const V& z, const Rest&... rest) {                                    \
    return cast<ElementOf<V>>(complex_math::name(cast<c128>(z), cast<c128>(rest)...)); \
  }

#define FUSE_BOTH(name) FUSE_REAL(name) FUSE_COMPLEX(name)

FUSE_BOTH(exp)
FUSE_BOTH(exp2)
FUSE_BOTH(expm1)
FUSE_BOTH(log)
FUSE_BOTH(log2)
FUSE_BOTH(log10)
FUSE_BOTH(log1p)
FUSE_BOTH(power)
FUSE_BOTH(sin)
FUSE_BOTH(cos)
FUSE_BOTH(tan)
FUSE_BOTH(arcsin)
FUSE_BOTH(arccos)
FUSE_BOTH(arctan)
FUSE_BOTH(sinh)
FUSE_BOTH(cosh)
FUSE_BOTH(tanh)
FUSE_BOTH(arcsinh)
FUSE_BOTH(arccosh)
FUSE_BOTH(arctanh)
FUSE_REAL(logaddexp)
FUSE_REAL(logaddexp2)
FUSE_REAL(cbrt)
FUSE_REAL(hypot)
FUSE_REAL(arctan2)
FUSE_REAL(erf)
FUSE_REAL(erfc)
FUSE_REAL(erfinv)
FUSE_REAL(gammaln)
FUSE_COMPLEX(sqrt)
FUSE_COMPLEX(sign)

#undef FUSE_BOTH
#undef FUSE_COMPLEX
#undef FUSE_REAL

template <class T, int N>
FUSE_FN Vec<T, N> float_power(const Vec<T, N>& x, const Vec<T, N>& y) {
  return power(x, y);
}

template <class T, int N>
FUSE_FN Vec<T, N> absolute(const Complexes<T, N>& z) {
  return real_math::hypot(z.re, z.im);
}

}  // namespace fuse
