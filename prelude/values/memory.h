// Moving Vecs to and from memory. A bool in memory is true if any bit of its byte is set.
#pragma once

#include "values/operands.h"
#include "values/cast.h"

namespace fuse {

// The type in which to read an element of T on its own.
template <class T>
using Stored = Choose<is_bool<T>, u8, T>;

namespace detail {

#if !FUSE_GPU
template <class P>
struct __attribute__((packed, may_alias)) Unaligned {
  P part;
};

template <class V, int... I>
FUSE_FN V load_parts(const void* pointer, Indices<I...>) {
  return {{((const Unaligned<typename V::Part>*)pointer)[I].part...}};
}

template <class V, int... I>
FUSE_FN void store_parts(void* pointer, const V& x, Indices<I...>) {
  ((((Unaligned<typename V::Part>*)pointer)[I].part = x.part[I]), ...);
}

// Every other lane of two parts.
template <int First, class P, int... I>
FUSE_FN P alternate(P low, P high, Indices<I...>) {
  return __builtin_shufflevector(low, high, (2 * I + First)...);
}

// The lanes of two parts in turn, from lane `First` of each.
template <int First, class P, int... I>
FUSE_FN P interleave(P x, P y, Indices<I...>) {
  return __builtin_shufflevector(x, y, (First + I / 2 + I % 2 * int(sizeof...(I)))...);
}

template <class V, int... I>
FUSE_FN auto load_complex(const void* pointer, Indices<I...>) {
  auto from = (const Unaligned<typename V::Part>*)pointer;
  Count<V::width> lanes;
  return Vec<Complex<ElementOf<V>>, V::lanes>{
      {{alternate<0>(from[2 * I].part, from[2 * I + 1].part, lanes)...}},
      {{alternate<1>(from[2 * I].part, from[2 * I + 1].part, lanes)...}}};
}

template <class V, int... I>
FUSE_FN void store_complex(void* pointer, const V& re, const V& im, Indices<I...>) {
  auto to = (Unaligned<typename V::Part>*)pointer;
  Count<V::width> lanes;
  ((to[2 * I].part = interleave<0>(re.part[I], im.part[I], lanes),
    to[2 * I + 1].part = interleave<V::width / 2>(re.part[I], im.part[I], lanes)),
   ...);
}
#endif

template <class F, int... I>
FUSE_FN void each_lane(F f, Indices<I...>) {
  (f(I), ...);
}

}  // namespace detail

// The Vec whose lane i is `pointer[offset(i)]`.
template <int N, class T, class F>
FUSE_FN Vec<T, N> load_each(const T* pointer, F offset) {
  auto from = (const Stored<T>*)pointer;
  return cast<T>(generate<Stored<T>, N>([&](int i) FUSE_INLINE { return from[offset(i)]; }));
}

template <int N, class T>
FUSE_FN Vec<T, N> load(const T* pointer) {
  if constexpr (FUSE_GPU || N == 1) {
    return load_each<N>(pointer, [](int i) FUSE_INLINE { return i; });
#if !FUSE_GPU
  } else if constexpr (is_bool<T>) {
    return load<N>((const u8*)pointer) != 0;
  } else if constexpr (is_complex<T>) {
    using V = Vec<decltype(T::re), N>;
    return detail::load_complex<V>(pointer, Count<V::parts>{});
  } else {
    return detail::load_parts<Vec<T, N>>(pointer, Count<Vec<T, N>::parts>{});
#endif
  }
}

template <class T, int N>
FUSE_FN void store(ElementOf<Vec<T, N>>* pointer, const Vec<T, N>& x) {
  if constexpr (is_bool<T>) {
    store((u8*)pointer, cast<u8>(x));
  } else if constexpr (FUSE_GPU || N == 1) {
    detail::each_lane([&](int i) FUSE_INLINE { pointer[i] = x[i]; }, Count<N>{});
#if !FUSE_GPU
  } else if constexpr (is_complex<T>) {
    detail::store_complex(pointer, x.re, x.im, Count<decltype(x.re)::parts>{});
  } else {
    detail::store_parts(pointer, x, Count<Vec<T, N>::parts>{});
#endif
  }
}

#if !FUSE_GPU
namespace detail {

// The offsets go through memory. Taking them out of their registers one by one is slower, and
// leaves room for fewer loads to wait for memory at once.
template <class T, class Offset, int N>
FUSE_FN Vec<T, N> picked(const T* table, const Vec<Offset, N>& offsets) {
  alignas(64) Offset each[N];
  store(each, offsets);
  if constexpr (sizeof(T) > 1) target::forget(each);
  return load_each<N>(table, [&](int i) FUSE_INLINE { return each[i]; });
}

}  // namespace detail
#endif

template <class T, int N>
FUSE_FN Vec<T, N> gather(const Table<T>& table, const Vec<i64, N>& offsets) {
#if FUSE_GPU
  return load_each<N>(table.data, [&](int i) FUSE_INLINE { return offsets[i]; });
#else
  const i64 first = offsets[0];
  __builtin_prefetch(table.data + first);  // all that is left of this in a cpu::Scout's body
  if (all(offsets == iota<i64, N>() + first)) return load<N>(table.data + first);
  if (all(offsets == first)) return splat<N>(load<1>(table.data + first)[0]);
  return detail::picked(table.data, offsets);
#endif
}

#if !FUSE_GPU
// From a table that has an element for every byte.
template <class T, int N>
FUSE_FN Vec<T, N> gather(const Table<T>& table, const Vec<u8, N>& offsets) {
  using Bytes = Vec<u8, N>;
  if constexpr (sizeof(T) == 1 && target::looks_up<typename Bytes::Part>) {
    auto find = [&](auto part) FUSE_INLINE { return target::look_up(table.data, part); };
    const Bytes found = map_parts<Bytes>(find, offsets);
    if constexpr (is_bool<T>) {
      return found != 0;
    } else {
      return reinterpret<T>(found);
    }
  } else {
    return detail::picked(table.data, offsets);
  }
}
#endif

// Of lanes with one offset, the last wins.
template <class T, class X, class M, int N>
FUSE_FN void scatter(const Table<T>& table, const Vec<i64, N>& offsets, const Vec<X, N>& x,
                     const Vec<M, N>& mask) {
  detail::each_lane(
      [&](int i) FUSE_INLINE {
        if constexpr (FUSE_GPU) {
          if (mask[i]) table.data[offsets[i]] = x[i];
        } else {  // a branch would be mispredicted
          T spare, *places[] = {&spare, table.data + offsets[i]};
          *places[bool(mask[i])] = x[i];
        }
      },
      Count<N>{});
}

// `code` is an integer, or a Vec with the same one in every lane.
template <class M, int N, class Code>
FUSE_FN void report(const Table<i32>& table, const Vec<M, N>& mask, const Code& code) {
  if (any(mask)) *(volatile i32*)table.data = like<Vec<i32, N>>(code)[0];
}

}  // namespace fuse
