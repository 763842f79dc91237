// Philox4x32-10, and draws from it. fuse's philox_reference.py takes the same steps in NumPy.
// Only exact operations are used, and no FMA, so that every device gives the same bits.
#pragma once

#include "values/memory.h"
#include "math/elementary.h"

namespace fuse {
namespace philox {

// 128 bits in each lane.
template <int N>
struct Block {
  Vec<u64, N> low, high;
};

// One value in every lane, to be made once and not on each turn of the kernel's loop.
template <int N>
FUSE_FN Vec<u64, N> held(u64 x) {
#if FUSE_GPU
  return splat<N>(x);
#else
  return map_parts<Vec<u64, N> >([](auto p) FUSE_INLINE { return target::opaque(p); }, splat<N>(x));
#endif
}

// The product of each lane's low half.
template <int N>
FUSE_FN Vec<u64, N> times(const Vec<u64, N>& x, u32 factor) {
#if FUSE_GPU
  return (x & 0xffffffff) * factor;
#else
  return map_parts<Vec<u64, N> >(
      [](auto a, auto b) FUSE_INLINE { return target::mul_halves(a, b); }, x, held<N>(factor));
#endif
}

// Each 32-bit word is the low half of a lane. The high halves are never cleared, or read.
template <int Round, int N>
FUSE_FN Block<N> rounds(const Vec<u64, N>& a, const Vec<u64, N>& b, const Vec<u64, N>& c,
                        const Vec<u64, N>& d, u64 key) {
  if constexpr (Round == 10) {
    return {(a & 0xffffffff) | b << 32, (c & 0xffffffff) | d << 32};
  } else {
    auto first = times(a, 0xd2511f53), second = times(c, 0xcd9e8d57);
    auto low = held<N>(u32(key) + Round * 0x9e3779b9u);
    auto high = held<N>(u32(key >> 32) + Round * 0xbb67ae85u);
    return rounds<Round + 1>(second >> 32 ^ (b ^ low), second, first >> 32 ^ (d ^ high), first,
                             key);
  }
}

template <class V, class... Rest>
FUSE_FN V polynomial(const V& x, f64 first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return like<V>(first);
  } else {
    return philox::polynomial(x, rest...) * x + first;
  }
}

template <class U>
using Real = Choose<sizeof(U) == 4, f32, f64>;

// In [0, 1), from the high 24 or 52 bits.
template <class U, int N>
FUSE_FN Vec<Real<U>, N> fraction(const Vec<U, N>& word) {
  if constexpr (sizeof(U) == 4) {
    return cast<f32>(reinterpret<i32>(word >> 8)) * 0x1p-24f;
  } else {
    return reinterpret<f64>(word >> 12 | 0x3ff0000000000000) - 1;
  }
}

// Minus the log of a number in (0, 1].
template <class U, int N>
FUSE_FN Vec<Real<U>, N> minus_log(const Vec<U, N>& word) {
  using T = Real<U>;
  using F = Format<T>;
  Vec<T, N> x;
  if constexpr (sizeof(U) == 4) {
    x = (cast<f32>(reinterpret<i32>(word >> 1)) + 0.5f) * 0x1p-31f;  // 31 bits, for a longer tail
  } else {
    x = 1 - fraction(word);
  }
  // x is m / 2^k, with m between the roots of a half and of two.
  auto k = (__builtin_bit_cast(U, T(1.4142135623730951)) - bits_of(x)) >> F::mantissa;
  auto m = reinterpret<T>(bits_of(x) + (k << F::mantissa));
  auto s = (m - 1) / (m + 1);
  auto series = sizeof(U) == 4 ? philox::polynomial(s * s, 2., 2. / 3, 2. / 5, 2. / 7, 2. / 9)
                               : philox::polynomial(s * s, 2., 2. / 3, 2. / 5, 2. / 7, 2. / 9,
                                                    2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19);
  T whole = two_to<T>(F::mantissa);
  auto halvings = reinterpret<T>(k | __builtin_bit_cast(U, whole)) - whole;
  return halvings * 0.6931471805599453 - s * series;
}

// A shape turns the words of a block's two halves into the bits of as many results.
struct Plain {
  template <class V>
  static FUSE_FN void apply(V&, V&) {}
};

// Box and Muller's method.
struct Normal {
  template <class U, int N>
  static FUSE_FN void apply(Vec<U, N>& low, Vec<U, N>& high) {
    auto radius = fuse::sqrt(minus_log(low) * 2);
    auto x = (fraction(high) - 0.5) * 1.5707963267948966;
    auto series = sizeof(U) == 4
                      ? philox::polynomial(x * x, 1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880)
                      : philox::polynomial(x * x, 1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880,
                                           -1. / 39916800, 1. / 6227020800, -1. / 1307674368000);
    auto sine = x * series;
    // The angle covers a quarter of the circle. Two bits that it did not use pick which.
    auto across = bits_of(radius * sine);
    auto along = bits_of(radius * fuse::sqrt(1 - sine * sine)) ^ high << (8 * sizeof(U) - 1);
    auto swap = (along ^ across) & -(high >> 1 & 1);
    low = along ^ swap;
    high = across ^ swap;
  }
};

struct Source {
  u64 key, stream, counter;
};

template <class U, class Shape, int N>
FUSE_FN Block<N> blocks(const Vec<u64, N>& numbers, const Source& source) {
  auto counter = numbers + source.counter, stream = splat<N>(source.stream);
  auto block = rounds<0>(counter, counter >> 32, stream, stream >> 32, source.key);
  if constexpr (is_same<Shape, Plain>) return block;
  using Words = Vec<U, N * 8 / sizeof(U)>;
  auto low = __builtin_bit_cast(Words, block.low), high = __builtin_bit_cast(Words, block.high);
  Shape::apply(low, high);
  return {__builtin_bit_cast(decltype(counter), low), __builtin_bit_cast(decltype(counter), high)};
}

// A block holds 2 to this power of the words of type U.
template <class U>
constexpr int block_shift = sizeof(U) == 4 ? 2 : 1;

template <class U, int N>
FUSE_FN Vec<U, N> word_of(const Block<N>& block, const Vec<u64, N>& position) {
  auto half = where((position & (8 / sizeof(U))) != 0, block.high, block.low);
  return cast<U>(sizeof(U) == 4 ? where((position & 1) != 0, half >> 32, half) : half);
}

#if FUSE_GPU

// Neighbouring lanes share a block.
template <class U, class Shape, int N>
FUSE_FN Vec<U, N> words(const Vec<u64, N>& position, const Source& source) {
  Block<1> block;
  Vec<U, N> result;
  auto number = position >> block_shift<U>;
  auto one = [&](int i) FUSE_INLINE {
    if (i == 0 || number[i] != number[i - 1]) block = blocks<U, Shape>(splat<1>(number[i]), source);
    result.set(i, word_of<U>(block, splat<1>(position[i]))[0]);
  };
  detail::each_lane(one, Count<N>{});
  return result;
}

#else

// A block for each lane, a register at a time.
template <class U, class Shape, int N>
FUSE_NOINLINE void scattered_words(U* result, const u64* positions, Source source) {
  constexpr int step = Vec<u64, N>::width;
  _Pragma("GCC unroll 1") for (int i = 0; i < N; i += step) {
    auto position = load<step>(positions + i);
    store(result + i, word_of<U>(blocks<U, Shape>(position >> block_shift<U>, source), position));
  }
}

template <class U, class Shape, int N>
FUSE_MATH_FN Vec<U, N> words(const Vec<u64, N>& position, const Source& source) {
  constexpr int count = N >> block_shift<U>;
  if constexpr (count > 1) {
    // The usual case: the lanes are whole blocks in order, so no bit is wasted.
    u64 number = position[0] >> block_shift<U>;
    if (__builtin_expect(all(position == iota<u64, N>() + (number << block_shift<U>)), 1)) {
      auto block = blocks<U, Shape>(iota<u64, count>() + number, source);
      u64 halves[2 * count];
      detail::store_complex(halves, block.low, block.high, Count<Vec<u64, count>::parts>{});
      return load<N>((const U*)halves);
    }
  }
  u64 positions[N];
  U result[N];
  store(positions, position);
  scattered_words<U, Shape, N>(result, positions, source);
  return load<N>(result);
}

#endif

}  // namespace philox

// Each functor gives the draw at each position. The other arguments are the same in every lane.
#define FUSE_DRAW(name, Shape, finish)                                                       \
  template <class T, int N>                                                                  \
  FUSE_FN Vec<T, N> name(const Vec<i64, N>& position, const Vec<u64, N>& key,                \
                         const Vec<u64, N>& stream, const Vec<u64, N>& counter) {            \
    philox::Source source{key[0], stream[0], counter[0]};                                    \
    return finish(philox::words<UInt<sizeof(T)>, philox::Shape>(bits_of(position), source)); \
  }
FUSE_DRAW(random_uniform, Plain, philox::fraction)
FUSE_DRAW(random_exponential, Plain, philox::minus_log)
FUSE_DRAW(random_normal, Normal, reinterpret<T>)
#undef FUSE_DRAW

// Below `span`, where 0 stands for every value of T. This is Lemire's method: the few words that
// would favour some results are drawn again, from another stream.
template <class T, int N>
FUSE_FN Vec<T, N> random_below(const Vec<i64, N>& position, const Vec<u64, N>& key,
                               const Vec<u64, N>& stream, const Vec<u64, N>& counter,
                               const Vec<T, N>& span) {
  philox::Source source{key[0], stream[0], counter[0]};
  Vec<T, N> word{};
  for (auto missing = ~Mask<T, N>{};; source.stream += 0xd1b54a32d192ed03) {
    word = where(missing, philox::words<T, philox::Plain>(bits_of(position), source), word);
    if (!any(word * span < span)) break;
    missing = word * span < remainder(-span, span);
    if (!any(missing)) break;
  }
  return where(span == 0, word, mul_high(word, span));
}

}  // namespace fuse
