// The common powers on a GPU, where the vendor's `pow` takes several times as long.
#pragma once

#include "values/floating.h"

namespace fuse::gpu_math {

// x to the power `halves` / 2, by repeated squaring at twice the precision. A NaN means that the
// general method is needed.
template <class T>
FUSE_FN T multiplied_power(T x, int halves) {
  using target::fma, target::product;
  const u32 size = halves < 0 ? -halves : halves, count = size / 2;
  T high = count ? x : 1, low = 0;
  auto multiply = [&](T factor, T rest) FUSE_INLINE {
    const T rounded = product(high, factor);
    low = fma(high, factor, -rounded) + rest;
    high = rounded;
  };
  FUSE_NO_UNROLL
  for (int bit = 30 - target::leading_zeros(count | 1); bit >= 0; --bit) {
    multiply(high, product(high + high, low));
    if (count >> bit & 1) multiply(x, product(low, x));
  }
  if (size & 1) {
    const T root = target::sqrt(x), rest = fma(-root, root, x) / (root + root);
    multiply(root, fma(high, rest, product(low, root)));
  }
  // Further out, the low parts underflow or the result is not finite.
  constexpr T most = sizeof(T) == 4 ? 0x1p96 : 0x1p900;
  const T magnitude = high < 0 ? -high : high;
  if (magnitude < most && magnitude > 1 / most && (count || x > 1 / most)) {
    if (halves > 0) return high + low;
    const T inverse = 1 / high;
    return fma(inverse, fma(-inverse, low, fma(-inverse, high, T(1))), inverse);
  }
  return x == 0 && halves > 0 && !(size & 1) ? high : not_a_number<T>();
}

}  // namespace fuse::gpu_math
