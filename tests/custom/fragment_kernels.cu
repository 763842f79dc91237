// Kernels for test_fragments.py. Each of the last three has a fault, for the simulator to find.
using namespace fuse;

// Writes five matrices to `out`: a @ b by each way of loading, and what `each` is told.
template <class T>
__device__ void products(const T* a, const T* b, const f16* c, f32* out) {
  __shared__ __align__(16) T tiles[4][16][24];
  for (int i = thread_rank(); i < 256; i += block_threads()) {
    int row = i / 16, column = i % 16;
    tiles[0][row][column] = tiles[1][column][row] = a[i];
    tiles[2][row][column] = tiles[3][column][row] = b[i];
  }
  barrier();
  if (warp_rank() != block_threads() / warp_size - 1) return;

  LeftFragment<T> x;
  RightFragment<T> y;
  SumFragment sums[5];
  x.load(a, 16), y.load(b, 16);
  multiply_add(sums[0], x, y);
  x.load_shared(tiles[0][0], 24), y.load_shared(tiles[2][0], 24);
  multiply_add(sums[1], x, y);
  x.load_shared_transposed(tiles[1][0], 24), y.load_shared_transposed(tiles[3][0], 24);
  multiply_add(sums[2], x, y);
  x.load(a, 1, 16, 13, 9), y.load(b + 255, -16, -1, 11, 5), sums[3].load(c, 1, 16, 7, 15);
  multiply_add(sums[3], x, y);
  sums[4].each([](int row, int column, f32& value) { value = 100 * row + column; });
  for (int i = 0; i < 4; ++i) sums[i].store(out + 256 * i, 16);
  sums[4].store(out + 1024, 1, 16, 14, 3);
}

__global__ void halves(const f16* a, const f16* b, const f16* c, f32* out, bool* cores) {
  products(a, b, c, out);
  if (thread_rank() == 0) *cores = has_matrix_cores;
}

__global__ void bfloats(const bfloat16* a, const bfloat16* b, const f16* c, f32* out, bool* cores) {
  products(a, b, c, out);
  if (thread_rank() == 0) *cores = has_matrix_cores;
}

// Copies `count` tiles of 5 x 10 through three stages of dynamic shared memory.
__global__ void stages(const f32* x, f32* out, i64 pitch, i64 rows, i64 columns, int count) {
  extern __shared__ __align__(16) f32 tiles[];
  auto start = [&](int n) {
    if (n < count) {
      block_copy_async<5, 10>(tiles + n % 3 * 60, 12, x + n * 5 * pitch, pitch, rows - 5 * n,
                              columns);
    }
    commit_copies();
  };
  start(0), start(1);
  for (int n = 0; n < count; ++n) {
    wait_copies<1>();
    start(n + 2);
    for (int i = thread_rank(); i < 50; i += block_threads()) {
      out[n * 50 + 49 - i] = tiles[n % 3 * 60 + (49 - i) / 10 * 12 + (49 - i) % 10];
    }
  }
}

__global__ void waits_too_little(const f32* x, f32* out) {
  __shared__ __align__(16) f32 tile[4];
  block_copy_async<1, 4>(tile, 4, x, 4);
  commit_copies();
  wait_copies<1>();
  out[0] = tile[0];
}

__global__ void loads_from(const f16* global, int offset, f32* out) {
  __shared__ __align__(16) f16 tile[17][16];
  LeftFragment<f16> x;
  x.load_shared(global ? global : tile[0] + offset, 16);
  out[thread_rank()] = x.words[0];
}

__global__ void multiplies(const f16* a, f32* out) {
  LeftFragment<f16> x;
  RightFragment<f16> y;
  SumFragment sums;
  x.load(a, 16), y.load(a, 16);
  multiply_add(sums, x, y);
  sums.store(out, 16);
}
