// NVIDIA's instructions for saturating, packed and low-precision values. Where there is none, the
// value layer has a portable form.
#pragma once

#define FUSE_HAS_DOT4 (__CUDA_ARCH__ >= 610)
#define FUSE_HAS_BF16 (__CUDA_ARCH__ >= 800)
#define FUSE_HAS_FP8 (__CUDA_ARCH__ >= 890)

namespace fuse::target {

template <class P>
constexpr bool saturates = false;
template <>
constexpr bool saturates<int> = true;

template <bool Add>
FUSE_FN int saturating(int x, int y) {
  if constexpr (Add) {
    asm("add.sat.s32 %0, %0, %1;" : "+r"(x) : "r"(y));
  } else {
    asm("sub.sat.s32 %0, %0, %1;" : "+r"(x) : "r"(y));
  }
  return x;
}

#if FUSE_HAS_DOT4
FUSE_FN int dot4(int x, int y, int total) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(x), "r"(y));
  return total;
}

FUSE_FN unsigned dot4(unsigned x, unsigned y, unsigned total) {
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"(x), "r"(y));
  return total;
}
#endif

#if FUSE_HAS_BF16
FUSE_FN unsigned short float_to_bf16(float x) {
  unsigned short code;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(x));
  return code;
}
#endif

#if FUSE_HAS_FP8
// To e4m3fn or e5m2. Anything too large gives the largest finite value.
template <int ExponentBits>
FUSE_FN unsigned char float_to_fp8(float x) {
  unsigned short pair;
  if constexpr (ExponentBits == 4) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  }
  return pair;
}

FUSE_FN unsigned short e4m3_to_half(unsigned short code) {
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(code));
  return pair;
}
#endif

}  // namespace fuse::target
