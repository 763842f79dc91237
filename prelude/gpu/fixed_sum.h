// A sum of floats as integers, which give the same total in any order.
//
// The sum's `top` is the greatest `rank` of its values: their exponent, if all are finite. Each is
// then rounded to `bits` binary digits from that exponent down, or twice as many for an f64.
#pragma once

#include "values.h"

namespace fuse::gpu {

template <class T>
struct FixedSum {
  static constexpr int words = sizeof(T) / 4;
  // Rank 0 is for -0.0, which changes no sum.
  static constexpr u32 plus_infinity = 2 * Format<T>::bias + 1;
  static constexpr u32 minus_infinity = plus_infinity + 1, nan = plus_infinity + 2;

  u32 top;
  int bits;  // so few that the words of all the values cannot overflow

  static FUSE_FN u32 rank(T x) {
    const auto code = __builtin_bit_cast(typename Format<T>::Bits, x);
    const u32 exponent = u32((code & Format<T>::magnitude) >> Format<T>::mantissa);
    if (exponent == plus_infinity) return x != x ? nan : x < 0 ? minus_infinity : plus_infinity;
    return exponent ? exponent : code != Format<T>::sign;
  }

  // Where there is an infinity, only the positive ones are counted.
  FUSE_FN void split(T x, i64 (&word)[words]) const {
    const bool finite = top < plus_infinity;
    const T scaled = finite ? target::ldexp(x, shift()) : T(x == infinity<T>());
    const T whole = target::rint(scaled);
    word[0] = i64(whole);
    if constexpr (words == 2) word[1] = i64(target::rint((scaled - whole) * two_to<T>(bits)));
  }

  FUSE_FN f64 join(const i64 (&word)[words]) const {
    if (top == nan || (top == minus_infinity && word[0])) return not_a_number<f64>();
    if (top >= plus_infinity) return top == plus_infinity ? infinity<f64>() : -infinity<f64>();
    if constexpr (words == 1) {
      return target::ldexp(f64(word[0]), -shift());
    } else {
      // After this carry the low word is at most half a unit, so the two cannot cancel.
      const i64 carry = ((word[1] >> (bits - 1)) + 1) >> 1, high = word[0] + carry;
      const i64 low = i64(u64(word[1]) - (u64(carry) << bits));
      const f64 rounded = f64(high), rest = f64(high - i64(rounded));
      return target::ldexp(rounded + (rest + f64(low) * two_to<f64>(-bits)), -shift());
    }
  }

 private:
  FUSE_FN int shift() const { return bits - 1 - (int(top) - Format<T>::bias); }
};

}  // namespace fuse::gpu
