// Moving the lanes of an accumulator, of which there are N.
#pragma once

#include "values/reducers.h"

namespace fuse::cpu {

// Lane i of the result is lane i + Shift of `x` followed by `y`.
template <int Shift, int Part, class V, int... I>
FUSE_FN typename V::Part slid_part(const V& x, const V& y, Indices<I...>) {
  constexpr int low = Part + Shift / V::width, high = low + 1;
  return __builtin_shufflevector((low < V::parts ? x : y).part[low % V::parts],
                                 (high < V::parts ? x : y).part[high % V::parts],
                                 (I + Shift % V::width)...);
}

template <int Shift, class V, int... Part>
FUSE_FN V slid_parts(const V& x, const V& y, Indices<Part...>) {
  return {{slid_part<Shift, Part>(x, y, Count<V::width>{})...}};
}

template <int Shift, class R>
FUSE_FN R slid(const R& x, const R& y) {
  auto slide = [](const auto& a, const auto& b) FUSE_INLINE {
    return slid_parts<Shift>(a, b, Count<sizeof(a.part) / sizeof(a.part[0])>{});
  };
  return R::zip(slide, x, y);
}

template <int N, int Lane, class R>
FUSE_FN R spread(const R& r) {
  return R::zip([](const auto& a, const auto&) FUSE_INLINE { return splat<N>(a[Lane]); }, r, r);
}

// Lanes `low` up to `high` of `x`, and the others of `y`.
template <int N, class R>
FUSE_FN R within(int low, int high, const R& x, const R& y) {
  auto select = [&](const auto& a, const auto& b) FUSE_INLINE {
    auto lane = iota<Int<sizeof(a[0])>, N>();
    return where((lane >= low) & (lane < high), a, b);
  };
  return R::zip(select, x, y);
}

template <int Shift, class P, int... I>
FUSE_FN P swapped_part(P x, Indices<I...>) {
  return __builtin_shufflevector(x, x, (I ^ Shift)...);
}

// Lane i of the result is lane i ^ Shift. Unlike a slide, this mostly stays within 16 bytes.
template <int Shift, class V, int... Part>
FUSE_FN V swapped(const V& x, Indices<Part...>) {
  if constexpr (Shift >= V::width) {
    return {{x.part[Part ^ Shift / V::width]...}};
  } else {
    return {{swapped_part<Shift>(x.part[Part], Count<V::width>{})...}};
  }
}

template <int Shift, class R>
FUSE_FN void fold_lanes(R& r) {
  auto swap = [](const auto& a, const auto&) FUSE_INLINE {
    return swapped<Shift>(a, Count<sizeof(a.part) / sizeof(a.part[0])>{});
  };
  r.merge(R::zip(swap, r, r));
  if constexpr (Shift > 1) fold_lanes<Shift / 2>(r);
}

}  // namespace fuse::cpu
