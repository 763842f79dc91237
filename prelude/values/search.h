// Binary search in a sorted table.
#pragma once

#include "values/memory.h"

namespace fuse {

// The first position from `low` to `high` whose element is not before `x`, or with `right`, is
// after it. NaNs come last, as NumPy sorts them.
template <class T, class M, int N>
FUSE_FN Vec<i64, N> search(const Table<T>& table, const Vec<T, N>& x, const Vec<i64, N>& low,
                           const Vec<i64, N>& high, const Vec<M, N>& right) {
  auto before = [](T a, T b) FUSE_INLINE { return a < b || (b != b && a == a); };
  return generate<i64, N>([&](int i) FUSE_INLINE {
    const T* first = table.data + low[i];
    for (u64 left = high[i] - low[i]; left;) {
      const u64 half = left / 2;
      const bool passes = right[i] ? !before(x[i], first[half]) : before(first[half], x[i]);
      first += passes ? half + 1 : 0;
      left = passes ? left - half - 1 : half;
    }
    return first - table.data;
  });
}

}  // namespace fuse
