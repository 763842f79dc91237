// The element types, each laid out as in NumPy, and facts about them.
#pragma once

#include "target/target.h"

namespace fuse {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};

// What a number too large for a narrow float becomes, which settles its special codes too.
enum class Beyond { infinite, nan, nan_for_minus_zero, largest };

// The floats of ml_dtypes, under its names.
template <int Bits, int Mantissa, int Bias, Beyond Overflow, class Code = u8>
struct Narrow {
  static constexpr int mantissa = Mantissa, bias = Bias, sign = 1 << (Bits - 1);
  static constexpr Beyond beyond = Overflow;
  Code bits;
};
using bfloat16 = Narrow<16, 7, 127, Beyond::infinite, u16>;
using float8_e3m4 = Narrow<8, 4, 3, Beyond::infinite>;
using float8_e4m3 = Narrow<8, 3, 7, Beyond::infinite>;
using float8_e5m2 = Narrow<8, 2, 15, Beyond::infinite>;
using float8_e4m3fn = Narrow<8, 3, 7, Beyond::nan>;
using float8_e8m0fnu = Narrow<9, 0, 127, Beyond::nan>;  // its sign would be a ninth bit
using float8_e4m3fnuz = Narrow<8, 3, 8, Beyond::nan_for_minus_zero>;
using float8_e4m3b11fnuz = Narrow<8, 3, 11, Beyond::nan_for_minus_zero>;
using float8_e5m2fnuz = Narrow<8, 2, 16, Beyond::nan_for_minus_zero>;
using float6_e2m3fn = Narrow<6, 3, 1, Beyond::largest>;
using float6_e3m2fn = Narrow<6, 2, 3, Beyond::largest>;
using float4_e2m1fn = Narrow<4, 1, 1, Beyond::largest>;

template <class T>
struct Complex {
  T re, im;
};
using c64 = Complex<f32>;
using c128 = Complex<f64>;

// A truth value as wide as the lanes that were compared to make it.
template <int Bytes>
struct Flag {
  char bytes[Bytes];
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <bool First, class A, class B>
struct Choice {
  using type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using type = B;
};
template <bool First, class A, class B>
using Choose = typename Choice<First, A, B>::type;

// Keeps an overload out unless `Condition` holds.
template <bool Condition>
struct Enabled {};
template <>
struct Enabled<true> {
  using type = int;
};
template <bool Condition>
using If = typename Enabled<Condition>::type;

template <int Bytes>
using Int = Choose<Bytes == 1, i8, Choose<Bytes == 2, i16, Choose<Bytes == 4, i32, i64>>>;
template <int Bytes>
using UInt = Choose<Bytes == 1, u8, Choose<Bytes == 2, u16, Choose<Bytes == 4, u32, u64>>>;

template <class T>
constexpr bool is_bool = is_same<T, bool>;
template <int Bytes>
constexpr bool is_bool<Flag<Bytes>> = true;
template <class T>
constexpr bool is_signed = is_same<T, Int<sizeof(T)>>;  // of integers only
template <class T>
constexpr bool is_unsigned = is_same<T, UInt<sizeof(T)>>;
template <class T>
constexpr bool is_integer = is_signed<T> || is_unsigned<T>;
template <class T>
constexpr bool is_half = is_same<T, f16>;
template <class T>
constexpr bool is_narrow = false;
template <int Bits, int Mantissa, int Bias, Beyond Overflow, class Code>
constexpr bool is_narrow<Narrow<Bits, Mantissa, Bias, Overflow, Code>> = true;
template <class T>
constexpr bool is_coded = is_half<T> || is_narrow<T>;  // held as its bits
template <class T>
constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;  // not f16, which has no arithmetic
template <class T>
constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;

// The layout of f16, f32 and f64.
template <class T>
struct Format {
  using Bits = UInt<sizeof(T)>;
  static constexpr int mantissa = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
  static constexpr int bias = sizeof(T) == 2 ? 15 : sizeof(T) == 4 ? 127 : 1023;
  static constexpr Bits sign = 1ull << (8 * sizeof(T) - 1);
  static constexpr Bits magnitude = sign - 1;
  static constexpr Bits infinity = Bits((2ull * bias + 1) << mantissa);
  static constexpr Bits nan = Bits(infinity | 1ull << (mantissa - 1));
};

template <class T>
FUSE_FN T from_bits(UInt<sizeof(T)> bits) {
  return __builtin_bit_cast(T, bits);
}

template <class T>
FUSE_FN T infinity() {
  return from_bits<T>(Format<T>::infinity);
}

template <class T>
FUSE_FN T not_a_number() {
  return from_bits<T>(Format<T>::nan);
}

// Two to a power in the normal range.
template <class T>
FUSE_FN T two_to(int exponent) {
  return from_bits<T>(UInt<sizeof(T)>(exponent + Format<T>::bias) << Format<T>::mantissa);
}

// `Count<N>` is `Indices<0, ..., N - 1>`, for a power of two. Expanding it, rather than looping,
// lets a compiler keep values in registers from its first pass, which makes it much quicker.
template <int... I>
struct Indices {
  using Doubled = Indices<I..., (I + int(sizeof...(I)))...>;
};
template <int N>
struct Counter {
  using type = typename Counter<N / 2>::type::Doubled;
};
template <>
struct Counter<1> {
  using type = Indices<0>;
};
template <int N>
using Count = typename Counter<N>::type;

}  // namespace fuse
