// A thread's place in a block of any shape, and the reads, writes and copies that a whole block
// makes.
#pragma once

#include "values.h"
#include "target/matrix.h"

namespace fuse {

using target::barrier;
using target::fence;
using target::warp_size;

FUSE_FN int block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
FUSE_FN int thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
FUSE_FN i64 grid_blocks() { return i64(gridDim.x) * gridDim.y * gridDim.z; }
FUSE_FN i64 block_rank() {
  return blockIdx.x + i64(gridDim.x) * (blockIdx.y + i64(gridDim.y) * blockIdx.z);
}
FUSE_FN int lane_rank() { return u32(thread_rank()) % warp_size; }
FUSE_FN int warp_rank() { return u32(thread_rank()) / warp_size; }
FUSE_FN int warp_lanes() {
  int left = block_threads() - warp_rank() * warp_size;
  return left < warp_size ? left : warp_size;
}

namespace raw {

template <class T>
struct Same {
  using type = T;
};

// A thread's adjacent elements, aligned for the widest access that moves them.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Run {
  T at[N];

  static FUSE_FN bool fits(const T* data, i64 left) {
    return left >= N && u64(data) % alignof(Run) == 0;
  }

  // Moves each element down one place, and gives the one that leaves. Single elements are moved
  // by a loop around this: were it unrolled, compilers would split the wide access to share code.
  FUSE_FN T shift_in(T x) {
    T leaving = at[0];
    _Pragma("unroll") for (int i = 1; i < N; ++i) at[i - 1] = at[i];
    at[N - 1] = x;
    return leaving;
  }
};

}  // namespace raw

// Thread t takes the N elements from `data[t * N]`. Those from `count` on are `fill`.
template <int N, class T>
FUSE_FN Vec<T, N> block_read(const T* data, i64 count, typename raw::Same<T>::type fill = {}) {
  static_assert(N > 0 && (N & (N - 1)) == 0, "N must be a power of two");
  using Run = raw::Run<T, N>;
  i64 first = i64(thread_rank()) * N;
  Run run{};
  if (Run::fits(data, count - first)) {
    run = ((const Run*)data)[thread_rank()];
  } else {
    FUSE_NO_UNROLL
    for (i64 i = first; i < first + N; ++i) {
      T x = fill;
      if (i < count) x = data[i];
      run.shift_in(x);
    }
  }
  return generate<T, N>([&](int i) FUSE_INLINE { return run.at[i]; });
}

template <int N, class T>
FUSE_FN void block_write(T* data, i64 count, const Vec<T, N>& x) {
  using Run = raw::Run<T, N>;
  i64 first = i64(thread_rank()) * N;
  Run run;
  _Pragma("unroll") for (int i = 0; i < N; ++i) run.at[i] = x[i];
  if (Run::fits(data, count - first)) {
    ((Run*)data)[thread_rank()] = run;
  } else {
    FUSE_NO_UNROLL
    for (i64 i = first; i < first + N && i < count; ++i) data[i] = run.shift_in(T{});
  }
}

// Starts to copy a matrix from global to shared memory. Elements past its `rows` and `columns` are
// zeros. Aligned runs of 16 bytes go in the background, where the GPU can do that.
template <int Rows, int Columns, class T>
FUSE_FN void block_copy_async(T* tile, int tile_pitch, const T* data, i64 pitch, i64 rows = Rows,
                              i64 columns = Columns) {
  static_assert(16 % sizeof(T) == 0, "an element must have 1, 2, 4, 8 or 16 bytes");
  constexpr int length = 16 / sizeof(T), runs = (Columns + length - 1) / length;  // in a row
  using Run = raw::Run<T, length>;
  FUSE_NO_UNROLL
  for (u32 run = thread_rank(); run < Rows * runs; run += block_threads()) {
    int row = run / runs, first = run % runs * length;
    T* to = tile + (row * tile_pitch + first);
    const T* from = data + (row * pitch + first);
    i64 count = row < rows ? columns - first : 0;
    if (Run::fits(from, count) && Run::fits(to, Columns - first)) {
#if FUSE_HAS_ASYNC_COPY
      target::copy_async(to, from);
#else
      *(Run*)to = *(const Run*)from;
#endif
    } else {
      FUSE_NO_UNROLL
      for (int i = 0; i < length && first + i < Columns; ++i) to[i] = i < count ? from[i] : T{};
    }
  }
}

// Makes a group of the copies that were started since the last one.
FUSE_FN void commit_copies() {
#if FUSE_HAS_ASYNC_COPY
  target::commit_copies();
#endif
}

// Waits for all copies, or for all but the last `Pending` groups. It ends with a barrier, after
// which every thread sees them.
template <int Pending = 0>
FUSE_FN void wait_copies() {
#if FUSE_HAS_ASYNC_COPY
  target::wait_copies<Pending>();
#endif
  barrier();
}

}  // namespace fuse
