// Small kernels for the simulator's own tests. Most take a flag or a size that plants a fault.

#ifdef __HIPCC_RTC__
#define SHUFFLE_DOWN(x, n) __shfl_down(x, n)
#define BALLOT(vote) __ballot(vote)
#else
#define SHUFFLE_DOWN(x, n) __shfl_down_sync(0xffffffffu, x, n)
#define BALLOT(vote) __ballot_sync(0xffffffffu, vote)
#endif

extern "C" {

__global__ void scale(const int* x, int* y, int n, int factor) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
}

__global__ void move_byte(const char* from, char* to) { *to = *from; }

struct alignas(16) Quad {
  int lanes[4];
};

__global__ void move_quad(const Quad* from, Quad* to) { *to = *from; }

struct Pair {
  short a;
  double b;
};

__global__ void mixed(char c, Pair pair, float f, double* out, unsigned short s) {
  out[0] = c;
  out[1] = pair.a;
  out[2] = pair.b;
  out[3] = f;
  out[4] = s;
}

__global__ void positions(int* out) {
  int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[i] = i;
}

__global__ void __launch_bounds__(256) block_sums(const int* x, int* sums) {
  __shared__ int partial[256 / WARP];
  int sum = x[blockIdx.x * 256 + threadIdx.x];
  for (int step = WARP / 2; step; step /= 2) sum += SHUFFLE_DOWN(sum, step);
  if (threadIdx.x % WARP == 0) partial[threadIdx.x / WARP] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int i = 1; i < 256 / WARP; i++) sum += partial[i];
    sums[blockIdx.x] = sum;
  }
}

__global__ void count_odd(const int* x, int* total, unsigned long long* votes) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  votes[i] = BALLOT(x[i] & 1);
  atomicAdd(&count, x[i] & 1);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(total, count);
}

// Hands a value from one thread to another twice. Bit 0 of `skip` drops the barrier between a write
// and its read, and bit 1 the barrier between that read and the next write.
__global__ void hand_over(int* out, int writer, int reader, int skip) {
  __shared__ int slot;
  for (int round = 0; round < 2; round++) {
    if (threadIdx.x == writer) slot = round + 5;
    if (!(skip & 1)) __syncthreads();
    if (threadIdx.x == reader) out[round] = slot;
    if (!(skip & 2)) __syncthreads();
  }
}

__global__ void read_shared(int* out, int index) {
  __shared__ int slots[64];
  if (threadIdx.x) slots[threadIdx.x] = 1;
  __syncthreads();
  *out = slots[index];
}

__global__ void leave_before_barrier(int leaver) {
  if (threadIdx.x == leaver) return;
  __syncthreads();
}

__global__ void split_barriers(int* out) {
  if (threadIdx.x < 7) {
    __syncthreads();
  } else {
    out[threadIdx.x] = 1;
    __syncthreads();
  }
}

__global__ void leave_before_shuffle(int* out) {
  if (threadIdx.x == 3) return;
  out[threadIdx.x] = SHUFFLE_DOWN(int(threadIdx.x), 1);
}

__global__ void divide(int* x, int divisor) { *x /= divisor; }

struct Wide {
  int values[750];
};

__global__ void wide_arguments(Wide wide, int* out) { *out = wide.values[749]; }

__global__ void much_shared(int* out) {
  __shared__ int slots[4096];
  slots[threadIdx.x] = *out;
  __syncthreads();
  out[threadIdx.x] = slots[threadIdx.x ^ 1];
}

}  // extern "C"
