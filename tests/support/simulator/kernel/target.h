// Takes the place of prelude/target/cuda.h and prelude/target/hip.h in a host build.
#pragma once

#define FUSE_GPU 1
#define FUSE_FN inline
#define FUSE_NOINLINE inline
#define FUSE_INLINE
#define FUSE_KERNEL __global__ void
#define FUSE_PARAM(type) const type
#define FUSE_SHARED __shared__
#define FUSE_UNROLL
#define FUSE_NO_UNROLL

namespace fuse::target {

constexpr int warp_size = SIM_WARP_SIZE;

FUSE_FN unsigned thread_index() { return threadIdx.x; }
FUSE_FN unsigned block_index() { return blockIdx.x; }
FUSE_FN unsigned block_size() { return blockDim.x; }
FUSE_FN unsigned grid_size() { return gridDim.x; }
FUSE_FN void barrier(SIM_SITE) { __syncthreads(site); }
FUSE_FN unsigned shuffle(unsigned x, int lane, SIM_SITE) { return __shfl(x, lane, site); }
FUSE_FN unsigned long long ballot(bool vote, SIM_SITE) { return __ballot(vote, site); }

template <class T>
FUSE_FN T atomic_load(T* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

FUSE_FN float product(float x, float y) { return x * y; }
FUSE_FN double product(double x, double y) { return x * y; }

FUSE_FN float half_to_float(unsigned short h) { return sim::sim_half_to_float(h); }
FUSE_FN unsigned short float_to_half(float x) { return sim::sim_double_to_half(x); }
FUSE_FN unsigned short double_to_half(double x) { return sim::sim_double_to_half(x); }

}  // namespace fuse::target

#include "target/gpu.h"
