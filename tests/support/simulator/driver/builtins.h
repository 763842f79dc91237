// The vendor builtins that the C library lacks.
#pragma once

#include <cmath>

extern "C" float sim_half_to_float(unsigned short bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31 ? (fraction ? NAN : INFINITY)
               : exponent     ? std::ldexp(fraction + 1024, exponent - 25)
                              : std::ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

extern "C" unsigned short sim_double_to_half(double x) {
  if (std::isnan(x)) return 0x7fff;
  int sign = std::signbit(x) << 15;
  double size = std::fabs(x);
  if (size >= 65520) return sign | 0x7c00;
  int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  // The leading one, and any carry out of the fraction, add to the exponent field.
  return sign | (((exponent + 14) << 10) + int(std::rint(std::ldexp(size, 10 - exponent))));
}

// Newton's method on log(erfc), which is concave, so it converges from a start above the root.
extern "C" double sim_erfinv(double x) {
  long double size = std::fabs(x);
  if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
  if (x == 0) return x;
  long double y = std::min(2 * size, std::sqrt(-std::log1p(-size))), step;
  if (size > 0.9) y = std::sqrt(-std::log1p(-size));
  int steps = 0;
  do {
    long double tail = std::erfc(y);
    long double excess = size < 0.5 ? size - std::erf(y) : tail - (1 - size);
    step = std::log1p(excess / (1 - size)) * tail * std::exp(y * y) / M_2_SQRTPI;
    y += step;
  } while (std::fabs(step) > y * 0x1p-58 && ++steps < 50);
  return std::copysign(double(y), x);
}
