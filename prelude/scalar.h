// What the C of a user's `define_op` may name. Only such kernels include this, from inside
// namespace fuse. The functions are fuse's own on one lane, and so give the built-in ops' results.
#pragma once

#ifndef INFINITY
#define INFINITY (::fuse::infinity<float>())
#endif
#ifndef NAN
#define NAN (::fuse::not_a_number<float>())
#endif
#ifndef M_PI
#define M_PI 3.141592653589793
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_SQRT2 1.4142135623730951
#endif

namespace scalar {

using int8_t = i8;
using int16_t = i16;
using int32_t = i32;
using int64_t = i64;
using uint8_t = u8;
using uint16_t = u16;
using uint32_t = u32;
using uint64_t = u64;

template <class V, class... Rest>
struct First {
  using Element = ElementOf<V>;
};
template <class... V>
using Common = ElementOf<First<V...>>;

// float if the arguments together are, and otherwise double.
template <class... A>
using Real = Choose<is_same<decltype((A{} + ...)), f32>, f32, f64>;

// Each also has C's form that ends in f.
#define FUSE_SCALAR(name, functor)                 \
  template <class... A>                            \
  FUSE_FN auto name(A... x) {                      \
    return functor(splat<1>(Real<A...>(x))...)[0]; \
  }                                                \
  template <class... A>                            \
  FUSE_FN auto name##f(A... x) {                   \
    return name(f32(x)...);                        \
  }
#define FUSE_SAME(name) FUSE_SCALAR(name, fuse::name)
FUSE_SAME(sqrt)
FUSE_SAME(cbrt)
FUSE_SAME(hypot)
FUSE_SAME(exp)
FUSE_SAME(exp2)
FUSE_SAME(expm1)
FUSE_SAME(log)
FUSE_SAME(log2)
FUSE_SAME(log10)
FUSE_SAME(log1p)
FUSE_SAME(sin)
FUSE_SAME(cos)
FUSE_SAME(tan)
FUSE_SAME(sinh)
FUSE_SAME(cosh)
FUSE_SAME(tanh)
FUSE_SAME(erf)
FUSE_SAME(erfc)
FUSE_SAME(erfinv)
FUSE_SAME(floor)
FUSE_SAME(ceil)
FUSE_SAME(trunc)
FUSE_SAME(rint)
FUSE_SAME(fabs)
FUSE_SAME(fmin)
FUSE_SAME(fmax)
FUSE_SAME(fmod)
FUSE_SAME(copysign)
FUSE_SAME(nextafter)
FUSE_SAME(isnan)
FUSE_SAME(isinf)
FUSE_SAME(isfinite)
FUSE_SAME(signbit)
FUSE_SCALAR(pow, fuse::power)
FUSE_SCALAR(asin, fuse::arcsin)
FUSE_SCALAR(acos, fuse::arccos)
FUSE_SCALAR(atan, fuse::arctan)
FUSE_SCALAR(atan2, fuse::arctan2)
FUSE_SCALAR(asinh, fuse::arcsinh)
FUSE_SCALAR(acosh, fuse::arccosh)
FUSE_SCALAR(atanh, fuse::arctanh)
FUSE_SCALAR(lgamma, fuse::gammaln)

// Halves go away from zero.
template <class V>
FUSE_FN V round_lanes(const V& x) {
  auto whole = fuse::trunc(x);
  return where(fuse::fabs(x - whole) >= 0.5, whole + fuse::copysign(like<V>(1), x), whole);
}
FUSE_SCALAR(round, round_lanes)

// Rounded once even where that takes the C library.
template <class V>
FUSE_FN V fma_lanes(const V& x, const V& y, const V& z) {
  return splat<1>(target::fma(x[0], y[0], z[0]));
}
FUSE_SCALAR(fma, fma_lanes)
#undef FUSE_SAME
#undef FUSE_SCALAR

template <class A>
FUSE_FN Real<A> ldexp(A x, int exponent) {
  return fuse::ldexp(splat<1>(Real<A>(x)), splat<1>(exponent))[0];
}

template <class A>
FUSE_FN f32 ldexpf(A x, int exponent) {
  return ldexp(f32(x), exponent);
}

template <class A>
FUSE_FN A abs(A x) {
  return absolute(splat<1>(x))[0];
}

template <class A, class B>
FUSE_FN auto min(A x, B y) {
  using C = decltype(x + y);
  return fuse::fmin(splat<1>(C(x)), splat<1>(C(y)))[0];
}

template <class A, class B>
FUSE_FN auto max(A x, B y) {
  using C = decltype(x + y);
  return fuse::fmax(splat<1>(C(x)), splat<1>(C(y)))[0];
}

}  // namespace scalar
