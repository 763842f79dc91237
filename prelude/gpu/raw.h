// The primitives of raw kernels; docs/prelude.md describes them. They need no blueprint, and take
// blocks of any shape and size, so the last warp of a block may be short.
#pragma once

#include "values.h"
#include "gpu/atomic.h"
#include "gpu/block.h"
#include "gpu/fragments.h"

namespace fuse {

FUSE_FN u64 warp_ballot(bool vote) { return target::ballot(vote); }
FUSE_FN int count_lanes(u64 votes) { return target::popcount(votes); }

// Generated kernels widen these types first. Left alone, the operators would work on their codes.
#define FUSE_REFUSE(op)                                                      \
  template <int B, int M, int Bias, Beyond O, class C, int N>                \
  FUSE_FN auto operator op(const Vec<Narrow<B, M, Bias, O, C>, N>& x,        \
                           const Vec<Narrow<B, M, Bias, O, C>, N>&) {        \
    static_assert(N < 0, "this type has no arithmetic: cast<f32> it first"); \
    return x;                                                                \
  }
FUSE_REFUSE(+)
FUSE_REFUSE(-)
FUSE_REFUSE(*)
FUSE_REFUSE(/)
FUSE_REFUSE(==)
FUSE_REFUSE(!=)
FUSE_REFUSE(<)
FUSE_REFUSE(<=)
FUSE_REFUSE(>)
FUSE_REFUSE(>=)
#undef FUSE_REFUSE

namespace raw {

// Any value as 32-bit words, which can be shuffled, and need no constructor in shared memory.
template <class T>
struct Words {
  u32 at[(sizeof(T) + 3) / 4];

  FUSE_FN void set(const T& x) { memcpy(at, &x, sizeof(T)); }
  FUSE_FN T get(T x) const {
    memcpy(&x, at, sizeof(T));
    return x;
  }
};

// Each warp's total. The caller ends with a barrier, so that the next call may use them.
template <class T>
FUSE_FN Words<T>* totals_after(const T& scanned) {
  FUSE_SHARED Words<T> totals[1024 / warp_size];
  if (lane_rank() == warp_lanes() - 1) totals[warp_rank()].set(scanned);
  barrier();
  return totals;
}

template <template <class, int> class Reducer, class T, int N>
FUSE_FN Reducer<T, 1> accumulator(const Vec<T, N>& x) {
  Reducer<T, 1> total{};
  _Pragma("unroll") for (int i = 0; i < N; ++i) total.add(splat<1>(x[i]));
  return total;
}

template <template <class, int> class Reducer, class T>
FUSE_FN Reducer<T, 1> accumulator(const T& x) {
  return accumulator<Reducer>(splat<1>(x));
}

struct Merge {
  template <class R>
  FUSE_FN R operator()(R earlier, const R& later) const {
    earlier.merge(later);
    return earlier;
  }
};

}  // namespace raw

// `x` as lane `source` holds it.
template <class T>
FUSE_FN T shuffle(const T& x, int source) {
  raw::Words<T> words{};
  words.set(x);
  _Pragma("unroll") for (u32& word : words.at) word =
      target::shuffle(word, source & (warp_size - 1));
  return words.get(x);
}

// Scans are inclusive. `op` must be associative, and gets the lower ranks' value first.
template <class T, class Op>
FUSE_FN T warp_scan(T x, Op op) {
  int lane = lane_rank();
  _Pragma("unroll") for (int distance = 1; distance < warp_size; distance *= 2) {
    T earlier = fuse::shuffle(x, lane < distance ? lane : lane - distance);
    if (lane >= distance) x = op(earlier, x);
  }
  return x;
}

template <class T, class Op>
FUSE_FN T warp_reduce(T x, Op op) {
  return fuse::shuffle(fuse::warp_scan(x, op), warp_lanes() - 1);
}

template <class T, class Op>
FUSE_FN T block_scan(T x, Op op) {
  x = fuse::warp_scan(x, op);
  auto* totals = raw::totals_after(x);
  for (int warp = warp_rank() - 1; warp >= 0; --warp) x = op(totals[warp].get(x), x);
  barrier();
  return x;
}

template <class T, class Op>
FUSE_FN T block_reduce(T x, Op op) {
  auto* totals = raw::totals_after(fuse::warp_scan(x, op));
  x = totals[0].get(x);
  for (int warp = 1; warp * warp_size < block_threads(); ++warp) x = op(x, totals[warp].get(x));
  barrier();
  return x;
}

// The same with one of reducers.h's accumulators, on a number or on every lane of a Vec.
#define FUSE_WITH_REDUCER(name)                                                \
  template <template <class, int> class Reducer, class X>                      \
  FUSE_FN auto name(const X& x) {                                              \
    return fuse::name(raw::accumulator<Reducer>(x), raw::Merge{}).result()[0]; \
  }
FUSE_WITH_REDUCER(warp_scan)
FUSE_WITH_REDUCER(warp_reduce)
FUSE_WITH_REDUCER(block_scan)
FUSE_WITH_REDUCER(block_reduce)
#undef FUSE_WITH_REDUCER

}  // namespace fuse
