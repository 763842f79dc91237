// The kernels of test_raw_kernel.py. They share one compile.
using namespace fuse;
typedef float Real;

extern "C" __global__ void scale(const Real* __restrict__ x, Real out[], Real factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = factor * x[i];
}

__global__ void __launch_bounds__(64) bump(float* x, float* y, int n) {
  if (threadIdx.x) return;
  for (int i = 0; i < n; ++i) {
    x[i] += 1;
    if (y) y[i] += 10;
  }
}

__global__ void reverse(const float* x, float* out, int n) {
  for (int i = 0; i < n; ++i) out[i] = x[n - 1 - i];
}

__global__ void nothing() {}

__global__ void scalars(bool a, double b, signed char c, f16 d, c64 e, unsigned short f, size_t g,
                        c128 h, long i, const void* j, c128* out) {
  double reals[] = {f64(a), b, f64(c), cast<f64>(splat<1>(d))[0], f64(f), f64(g), f64(i)};
  for (int k = 0; k < 7; ++k) out[k] = {reals[k], 0};
  out[7] = {e.re, e.im};
  out[8] = h;
  out[9] = {f64(*(const short*)j), 0};
}

__global__ void positions(i64* out) {
  i64* mine = out + 4 * (block_rank() * block_threads() + thread_rank());
  mine[0] = grid_blocks();
  mine[1] = threadIdx.x + 10 * threadIdx.y + 100 * threadIdx.z;
  mine[2] = blockIdx.x + 10 * blockIdx.y + 100 * blockIdx.z;
  mine[3] = warp_rank() * warp_size + lane_rank();
}

__global__ void rotate(int* x) {
  extern __shared__ int staged[];
  __shared__ int first;
  staged[threadIdx.x] = x[threadIdx.x];
  if (threadIdx.x == 0) first = x[0];
  barrier();
  x[threadIdx.x] = staged[(threadIdx.x + 1) % blockDim.x] + first;
}

__global__ void mixed(const f16* x, const bool* keep, c128* out, u8* ranks, i64 n) {
  auto value = cast<c128>(block_read<8>(x, n));
  block_write(out, n, where(block_read<8>(keep, n), value, -value));
  block_write(ranks, n, splat<8>(u8(thread_rank())));
}

// Composing maps x -> a * x + b is associative, and shows the order of its operands.
struct Map {
  u32 a, b;
  u16 count;
};

__global__ void collectives(const int* x, const float* y, i64* out, float* reals, int n) {
  int t = thread_rank(), mine = x[t];
  auto then = [](Map f, Map g) { return Map{f.a * g.a, g.a * f.b + g.b, u16(f.count + g.count)}; };
  Map map = {3, u32(mine), 1};
  i64* row = out + 11 * t;
  row[0] = warp_reduce<Sum>(mine);
  row[1] = warp_scan<Max>(mine);
  row[2] = block_reduce<Min>(block_read<2>(x, n, 99));
  row[3] = block_scan<Sum>(i64(mine) << 32);
  row[4] = warp_ballot(mine > 0);
  row[5] = count_lanes(warp_ballot(mine > 0));
  row[6] = shuffle(i8(mine), warp_lanes() - 1 - lane_rank());
  row[7] = warp_reduce(map, then).b;
  row[8] = block_scan(map, then).b;
  row[9] = block_reduce(map, then).b;
  row[10] = block_reduce(map, then).count;
  reals[2 * t] = block_reduce<Max>(y[t]);
  reals[2 * t + 1] = block_reduce<FMax>(y[t]);
}

template <class T>
__device__ void update(T* cells, int value) {
  atomic_add(cells, value);
  atomic_min(cells + 1, value);
  atomic_max(cells + 2, value);
  atomic_add(cells + 4, atomic_exchange(cells + 3, value));
  if (atomic_compare_exchange(cells + 5, 7, 8) == 7) atomic_add(cells + 5, 1);
  atomic_update(cells + 6, [](T old) { return old + 2; });
  if constexpr (is_integer<T>) {
    atomic_and(cells + 7, value | 5);
    atomic_or(cells + 8, value);
    atomic_xor(cells + 9, value);
  }
}

__global__ void atomics(const int* x, i32* a, u32* b, i64* c, u64* d, f32* e, f64* f, f32* nans) {
  int value = x[block_rank() * block_threads() + thread_rank()];
  update(a, value);
  update(b, value);
  update(c, value);
  update(d, value);
  update(e, value);
  update(f, value);
  __shared__ int count;
  if (thread_rank() == 0) count = 0;
  barrier();
  atomic_add(&count, 1);
  fence();
  barrier();
  atomic_min(nans, value ? value : not_a_number<f32>());
  atomic_max(nans + 1, count);
}
