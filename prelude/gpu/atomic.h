// Atomic updates of global or shared memory, for raw kernels and scatters. Each gives the old
// value.
#pragma once

#include "values/reducers.h"

namespace fuse {
namespace raw {

template <class T>
struct Atomic {
  static_assert(sizeof(T) >= 4 && (is_integer<T> || is_float<T>),
                "atomics take i32, u32, i64, u64, f32 and f64");
  using Value = T;
  using Bits = UInt<sizeof(T)>;
};
template <class T>
using Value = typename Atomic<T>::Value;
template <class T>
using Bits = typename Atomic<T>::Bits;

}  // namespace raw

// Stores `x` if the bits there are those of `expected`.
template <class T>
FUSE_FN T atomic_compare_exchange(T* address, raw::Value<T> expected, raw::Value<T> x) {
  using Bits = raw::Bits<T>;
  Bits old = __builtin_bit_cast(Bits, expected), bits = __builtin_bit_cast(Bits, x);
  return from_bits<T>(target::atomic_compare_exchange((Bits*)address, old, bits));
}

// Replaces the value by `f` of it. `f` may run several times.
template <class T, class F>
FUSE_FN T atomic_update(T* address, F f) {
  using Bits = raw::Bits<T>;
  Bits seen = target::atomic_load((Bits*)address), old;
  do {
    old = seen;
    const Bits wanted = __builtin_bit_cast(Bits, T(f(from_bits<T>(old))));
    if (wanted != old) seen = target::atomic_compare_exchange((Bits*)address, old, wanted);
  } while (seen != old);
  return from_bits<T>(old);
}

template <class T>
FUSE_FN T atomic_exchange(T* address, raw::Value<T> x) {
  using Bits = raw::Bits<T>;
  return from_bits<T>(target::atomic_exchange((Bits*)address, __builtin_bit_cast(Bits, x)));
}

template <class T>
FUSE_FN T atomic_add(T* address, raw::Value<T> x) {
  using Held = Choose<is_float<T>, T, raw::Bits<T>>;
  return T(target::atomic_add((Held*)address, Held(x)));
}

// As in NumPy, a NaN wins.
#define FUSE_EXTREME(name, beats)                                                       \
  template <class T>                                                                    \
  FUSE_FN T name(T* address, raw::Value<T> x) {                                         \
    if constexpr (is_float<T>) {                                                        \
      return fuse::atomic_update(                                                       \
          address, [x](T old) FUSE_INLINE { return x beats old || x != x ? x : old; }); \
    } else {                                                                            \
      return target::name(address, x);                                                  \
    }                                                                                   \
  }
FUSE_EXTREME(atomic_min, <)
FUSE_EXTREME(atomic_max, >)
#undef FUSE_EXTREME

#define FUSE_BITWISE(name)                                           \
  template <class T>                                                 \
  FUSE_FN T name(T* address, raw::Value<T> x) {                      \
    static_assert(is_integer<T>, #name " takes integers");           \
    return T(target::name((raw::Bits<T>*)address, raw::Bits<T>(x))); \
  }
FUSE_BITWISE(atomic_and)
FUSE_BITWISE(atomic_or)
FUSE_BITWISE(atomic_xor)
#undef FUSE_BITWISE

}  // namespace fuse
