// Combining lanes into a table, in order. Compiled kernels and the ready-made loops share this.
#pragma once

#include "values/combine.h"

namespace fuse::cpu {

// Lanes before `count` are combined where `wanted`.
template <class Combine, class T, class X, class M, int N>
FUSE_FN void combine_lanes(T* table, const Vec<i64, N>& positions, const Vec<X, N>& values,
                           const Vec<M, N>& wanted, i64 count) {
  using Value = ElementOf<Vec<X, N>>;
  const bool whole = count >= N && all(wanted);
  if (const i64 first = positions[0]; whole && all(positions == iota<i64, N>() + first)) {
    return store(table + first, cast<T>(Combine::of(load<N>(table + first), values)));
  }
  i64 at[N];
  Value each[N];
  store(at, positions);
  store(each, values);
  if (whole) {
    _Pragma("GCC unroll 4") for (int i = 0; i < N; ++i) combine_at<Combine>(table + at[i], each[i]);
    return;
  }
  // The wanted lanes are moved to the front, since a branch on each would be mispredicted.
  bool keep[N];
  store(keep, wanted);
  int kept = 0;
  for (int i = 0; i < N && i < count; ++i) at[kept] = at[i], each[kept] = each[i], kept += keep[i];
  for (int i = 0; i < kept; ++i) combine_at<Combine>(table + at[i], each[i]);
}

}  // namespace fuse::cpu
