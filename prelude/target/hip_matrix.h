// AMD's matrix cores: MFMA on CDNA 2 and 3, and WMMA on RDNA 3. target/matrix.h has the interface.
#pragma once

#if defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || \
    defined(__GFX11__)
#define FUSE_HAS_MATRIX_UNIT 1
#else
#define FUSE_HAS_MATRIX_UNIT 0
#endif
#define FUSE_HAS_MATRIX_LOAD 0
#define FUSE_HAS_ASYNC_COPY 0

#if FUSE_HAS_MATRIX_UNIT

namespace fuse::target {

struct MatrixUnit {
#ifdef __GFX11__
  // A lane has a whole line of each factor, which the other half of the wave repeats.
  static constexpr int factor_words = 8, sums = 8;

  static FUSE_FN Cell left(int lane, int i) { return {lane % 16, i}; }
  static FUSE_FN Cell right(int lane, int i) { return {i, lane % 16}; }
  static FUSE_FN Cell sum(int lane, int i) { return {2 * i + lane / 16, lane % 16}; }
#else
  // Each quarter of the wave has four of the terms, and four rows of the sums.
  static constexpr int factor_words = 2, sums = 4;

  static FUSE_FN Cell left(int lane, int i) { return {lane % 16, lane / 16 * 4 + i}; }
  static FUSE_FN Cell right(int lane, int i) { return {lane / 16 * 4 + i, lane % 16}; }
  static FUSE_FN Cell sum(int lane, int i) { return right(lane, i); }
#endif

  using Halves = _Float16 __attribute__((ext_vector_type(2 * factor_words)));
  using Bfloats = short __attribute__((ext_vector_type(2 * factor_words)));
  using Sums = float __attribute__((ext_vector_type(sums)));

  template <bool Bfloat>
  static FUSE_FN void multiply_add(float (&c)[sums], const unsigned (&a)[factor_words],
                                   const unsigned (&b)[factor_words]) {
    Sums total = __builtin_bit_cast(Sums, c);
    if constexpr (Bfloat) {
      total = instruction(__builtin_bit_cast(Bfloats, a), __builtin_bit_cast(Bfloats, b), total);
    } else {
      total = instruction(__builtin_bit_cast(Halves, a), __builtin_bit_cast(Halves, b), total);
    }
    _Pragma("unroll") for (int i = 0; i < sums; ++i) c[i] = total[i];
  }

#ifdef __GFX11__
  static FUSE_FN Sums instruction(Halves a, Halves b, Sums c) {
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c);
  }
  static FUSE_FN Sums instruction(Bfloats a, Bfloats b, Sums c) {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c);
  }
#else
  // The zeros turn off the broadcasts between lanes.
  static FUSE_FN Sums instruction(Halves a, Halves b, Sums c) {
    return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0);
  }
  static FUSE_FN Sums instruction(Bfloats a, Bfloats b, Sums c) {
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0);
  }
#endif
};

}  // namespace fuse::target

#endif
