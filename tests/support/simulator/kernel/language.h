// The part of the CUDA and HIP languages that a kernel has without including anything.
#pragma once

#include "abi.h"
#include "library.h"
#include "matrix.h"
#include "narrow.h"

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))

// A module's thread-local segment is its shared memory, which is how the driver finds it.
#define __shared__ thread_local

#define threadIdx (::sim::sim_position()->thread)
#define blockIdx (::sim::sim_position()->block)
#define blockDim (::sim::sim_position()->block_size)
#define gridDim (::sim::sim_position()->grid_size)
#define warpSize SIM_WARP_SIZE

#define SIM_SITE ::sim::Site site = {__builtin_FILE(), __builtin_LINE()}

using size_t = sim::Size;
extern "C" void* memcpy(void*, const void*, size_t);
extern "C" void* memset(void*, int, size_t);

inline void* operator new(size_t, void* place) noexcept { return place; }

namespace sim {

constexpr unsigned long long whole_warp = ~0ull >> (64 - SIM_WARP_SIZE);

inline unsigned lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % SIM_WARP_SIZE;
}

// A source past the last lane gives a thread its own value.
template <class T>
T shuffle(unsigned long long mask, T x, unsigned source, Site site) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  memcpy(&bits, &x, sizeof x);
  bits = sim_warp(WarpOp::shuffle, mask, bits, source < SIM_WARP_SIZE ? source : lane(), site);
  memcpy(&x, &bits, sizeof x);
  return x;
}

// Threads change over only at barriers and warp operations, so a load and a store will do.
template <class T, class F>
T update(T* pointer, F f) {
  T old;
  __atomic_load(pointer, &old, __ATOMIC_RELAXED);
  T value = f(old);
  __atomic_store(pointer, &value, __ATOMIC_RELAXED);
  return old;
}

// How the driver calls a kernel, whatever its parameters.
template <auto Kernel>
struct Call;

template <class... Parameters, void (*Kernel)(Parameters...)>
struct Call<Kernel> {
  static constexpr Size sizes[] = {sizeof(Parameters)..., 0};

  static void call(const char* arguments, const Size* offsets) {
    int i = 0;  // clang evaluates arguments from left to right
    Kernel(*reinterpret_cast<const Parameters*>(arguments + offsets[i++])...);
  }
};

}  // namespace sim

inline void __syncthreads(SIM_SITE) { sim::sim_barrier(site); }
inline void __threadfence() {}

#define SIM_SHUFFLE(name, source)                                     \
  template <class T>                                                  \
  T name##_sync(unsigned long long mask, T x, unsigned n, SIM_SITE) { \
    return sim::shuffle(mask, x, source, site);                       \
  }                                                                   \
  template <class T>                                                  \
  T name(T x, unsigned n, SIM_SITE) {                                 \
    return sim::shuffle(sim::whole_warp, x, source, site);            \
  }
SIM_SHUFFLE(__shfl, n % SIM_WARP_SIZE)
SIM_SHUFFLE(__shfl_up, sim::lane() - n)
SIM_SHUFFLE(__shfl_down, sim::lane() + n)
SIM_SHUFFLE(__shfl_xor, sim::lane() ^ n)

inline unsigned long long __ballot(int vote, SIM_SITE) {
  return sim::sim_warp(sim::WarpOp::ballot, sim::whole_warp, vote != 0, 0, site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, SIM_SITE) {
  return sim::sim_warp(sim::WarpOp::ballot, mask, vote != 0, 0, site);
}

inline void __syncwarp(unsigned long long mask = sim::whole_warp, SIM_SITE) {
  sim::sim_warp(sim::WarpOp::barrier, mask, 0, 0, site);
}

#define SIM_ATOMIC(name, result)                                             \
  template <class T, class U>                                                \
  T name(T* pointer, U operand) {                                            \
    return sim::update(pointer, [x = T(operand)](T old) { return result; }); \
  }
SIM_ATOMIC(atomicAdd, old + x)
SIM_ATOMIC(atomicSub, old - x)
SIM_ATOMIC(atomicMin, x < old ? x : old)
SIM_ATOMIC(atomicMax, x > old ? x : old)
SIM_ATOMIC(atomicAnd, old& x)
SIM_ATOMIC(atomicOr, old | x)
SIM_ATOMIC(atomicXor, old ^ x)
SIM_ATOMIC(atomicExch, x)

template <class T, class U, class V>
T atomicCAS(T* pointer, U expected, V x) {
  return sim::update(pointer, [=](T old) { return old == T(expected) ? T(x) : old; });
}
