// NVIDIA's builtins, attributes and assembly. target/hip.h provides the same names for AMD.
#pragma once

#define FUSE_GPU 1
#define FUSE_FN __device__ __forceinline__
#define FUSE_NOINLINE __device__ __noinline__
#define FUSE_INLINE __attribute__((always_inline))
#define FUSE_KERNEL __global__ void __launch_bounds__(FUSE_BLOCK)
// Without this, taking a parameter's address copies it to local memory.
#define FUSE_PARAM(type) const __grid_constant__ type
#define FUSE_SHARED __shared__
#define FUSE_NO_UNROLL _Pragma("unroll 1")

namespace fuse::target {

constexpr int warp_size = 32;

FUSE_FN unsigned thread_index() { return threadIdx.x; }
FUSE_FN unsigned block_index() { return blockIdx.x; }
FUSE_FN unsigned block_size() { return blockDim.x; }
FUSE_FN unsigned grid_size() { return gridDim.x; }
FUSE_FN void barrier() { __syncthreads(); }

// `x` as another lane holds it. The whole warp must call this.
FUSE_FN unsigned shuffle(unsigned x, int source_lane) {
  return __shfl_sync(0xffffffffu, x, source_lane);
}

// A value that other threads are updating with atomic operations.
template <class T>
FUSE_FN T atomic_load(T* address) {
  return *(volatile T*)address;
}

// A bit for each lane whose `vote` is true. The whole warp must call this.
FUSE_FN unsigned long long ballot(bool vote) { return __ballot_sync(0xffffffffu, vote); }

// A product that is never contracted with an add. fuse passes --fmad=false, so only
// the standalone text, compiled with no options, needs this.
#ifdef FUSE_STANDALONE
FUSE_FN float product(float x, float y) { return __fmul_rn(x, y); }
FUSE_FN double product(double x, double y) { return __dmul_rn(x, y); }
#else
FUSE_FN float product(float x, float y) { return x * y; }
FUSE_FN double product(double x, double y) { return x * y; }
#endif

FUSE_FN float half_to_float(unsigned short h) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
  return x;
}

FUSE_FN unsigned short float_to_half(float x) {
  unsigned short h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
  return h;
}

FUSE_FN unsigned short double_to_half(double x) {
  unsigned short h;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h) : "d"(x));
  return h;
}

}  // namespace fuse::target

#include "target/gpu.h"
#include "target/cuda_narrow.h"
