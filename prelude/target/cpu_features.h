// The CPU compilers' attributes, and what this processor has instructions for.
#pragma once

#define FUSE_GPU 0
#define FUSE_FN inline __attribute__((always_inline))
#define FUSE_NOINLINE __attribute__((noinline))
#define FUSE_INLINE __attribute__((always_inline))
#define FUSE_KERNEL __attribute__((visibility("default"))) void
#define FUSE_PARAM(T) const T&

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define FUSE_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define FUSE_VECTOR_BYTES 32
#else
#define FUSE_VECTOR_BYTES 16
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
#define FUSE_HAS_FMA 1
#else
#define FUSE_HAS_FMA 0
#endif

// Whether there are instructions to round, to compare 64-bit integers, to convert them to and from
// floating point, to shift each lane by its own count, and to convert float16.
#ifdef __x86_64__
#ifdef __SSE4_2__
#define FUSE_HAS_ROUNDING 1
#else
#define FUSE_HAS_ROUNDING 0
#endif
#define FUSE_HAS_WIDE_CASTS (FUSE_VECTOR_BYTES == 64)
#define FUSE_LANE_SHIFT_BYTES (FUSE_VECTOR_BYTES == 64 ? 2 : FUSE_VECTOR_BYTES == 32 ? 4 : 16)
#else
#define FUSE_HAS_ROUNDING 1
#define FUSE_HAS_WIDE_CASTS 1
#define FUSE_LANE_SHIFT_BYTES 1
#endif
#if defined(__F16C__) || defined(__aarch64__)
#define FUSE_HAS_HALF 1
#else
#define FUSE_HAS_HALF 0
#endif

// The smallest lanes that one instruction picks from anywhere in two registers of 64 bytes.
#if FUSE_VECTOR_BYTES == 64 && defined(__AVX512VBMI__)
#define FUSE_PERMUTE_BYTES 1
#else
#define FUSE_PERMUTE_BYTES (FUSE_VECTOR_BYTES == 64 ? 2 : 16)
#endif

// Some GPUs have instructions for these; see target/cuda_narrow.h.
#define FUSE_HAS_DOT4 0
#define FUSE_HAS_BF16 0
#define FUSE_HAS_FP8 0

// Clang lowers generic vector code well. GCC needs the instruction named.
#if defined(__x86_64__) && !defined(__clang__)
#define FUSE_GCC_X86 1
#else
#define FUSE_GCC_X86 0
#endif
#if defined(__aarch64__) && !defined(__clang__)
#define FUSE_GCC_ARM 1
#else
#define FUSE_GCC_ARM 0
#endif

#ifdef __AVX__
#define FUSE_VEX "v"
#else
#define FUSE_VEX ""
#endif
