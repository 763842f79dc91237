// AMD's instructions for saturating and packed values. Where there is none, the value layer has a
// portable form. That includes every low-precision cast.
#pragma once

#if __has_builtin(__builtin_amdgcn_sdot4) || __has_builtin(__builtin_amdgcn_sudot4)
#define FUSE_HAS_DOT4 1
#else
#define FUSE_HAS_DOT4 0
#endif
#define FUSE_HAS_BF16 0
#define FUSE_HAS_FP8 0

namespace fuse::target {

// Some versions of Clang would promote narrower types to int first.
template <class P>
constexpr bool saturates = sizeof(P) == 4;

template <bool Add, class P>
FUSE_FN P saturating(P x, P y) {
  return Add ? __builtin_elementwise_add_sat(x, y) : __builtin_elementwise_sub_sat(x, y);
}

#if FUSE_HAS_DOT4
// The last argument would clamp the total.
FUSE_FN int dot4(int x, int y, int total) {
#if __has_builtin(__builtin_amdgcn_sdot4)
  return __builtin_amdgcn_sdot4(x, y, total, false);
#else
  return __builtin_amdgcn_sudot4(true, x, true, y, total, false);  // true: signed
#endif
}

FUSE_FN unsigned dot4(unsigned x, unsigned y, unsigned total) {
  return __builtin_amdgcn_udot4(x, y, total, false);
}
#endif

}  // namespace fuse::target
