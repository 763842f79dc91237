// AMD's builtins, attributes and assembly. target/cuda.h provides the same names for NVIDIA.
#pragma once

#define FUSE_GPU 1
#define FUSE_FN __device__ inline __attribute__((always_inline))
#define FUSE_NOINLINE __device__ __attribute__((noinline))
#define FUSE_INLINE __attribute__((always_inline))
#define FUSE_KERNEL __global__ void __launch_bounds__(FUSE_BLOCK)
#define FUSE_PARAM(type) const type
#define FUSE_SHARED __shared__
#define FUSE_NO_UNROLL _Pragma("unroll 1")

// The standalone text is compiled with no options, and HIPRTC 6 then takes it as C++14 with
// extensions. So the prelude does without aggregates that have bases, and constexpr lambdas.
#pragma clang diagnostic ignored "-Wc++17-extensions"
#ifndef FUSE_FAST_MATH
#pragma clang fp contract(off)
#endif

namespace fuse::target {

// HIP runs GCN and CDNA in waves of 64, and RDNA in waves of 32.
#if defined(__GFX8__) || defined(__GFX9__)
constexpr int warp_size = 64;
#else
constexpr int warp_size = 32;
#endif

FUSE_FN unsigned thread_index() { return __builtin_amdgcn_workitem_id_x(); }
FUSE_FN unsigned block_index() { return __builtin_amdgcn_workgroup_id_x(); }
FUSE_FN unsigned block_size() { return blockDim.x; }
FUSE_FN unsigned grid_size() { return gridDim.x; }
FUSE_FN void barrier() { __syncthreads(); }

// `x` as another lane holds it. The whole warp must call this.
FUSE_FN unsigned shuffle(unsigned x, int source_lane) {
  return __builtin_amdgcn_ds_bpermute(source_lane << 2, x);
}

// A value that other threads are updating with atomic operations.
template <class T>
FUSE_FN T atomic_load(T* address) {
  return __hip_atomic_load(address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// A bit for each lane whose `vote` is true. The whole warp must call this.
FUSE_FN unsigned long long ballot(bool vote) { return __ballot(vote); }

FUSE_FN float product(float x, float y) { return x * y; }
FUSE_FN double product(double x, double y) { return x * y; }

FUSE_FN float half_to_float(unsigned short h) { return __builtin_bit_cast(_Float16, h); }

// The empty assembly stops the compiler from folding the conversion into the arithmetic before it,
// which would round once where NumPy rounds twice.
FUSE_FN unsigned short float_to_half(float x) {
  asm("" : "+v"(x));
  return __builtin_bit_cast(unsigned short, _Float16(x));
}

// Rounds to float towards an odd last bit, after which rounding again does no harm.
FUSE_FN unsigned short double_to_half(double x) {
  constexpr unsigned long long low = (1ull << 29) - 1;
  auto bits = __builtin_bit_cast(unsigned long long, x);
  return float_to_half(float(__builtin_bit_cast(double, (bits | ((bits & low) + low)) & ~low)));
}

}  // namespace fuse::target

#include "target/gpu.h"
#include "target/hip_narrow.h"
