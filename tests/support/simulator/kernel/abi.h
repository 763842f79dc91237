// What the host build of a kernel and the stand-in driver know of each other.
#pragma once

namespace sim {

using Size = unsigned long;

struct Dim3 {
  unsigned x, y, z;
};

struct Position {
  Dim3 thread, block, block_size, grid_size;
};

// One kernel of a module. All but `call` and `host_sizes` is read from the real compiler's output.
struct Entry {
  const char* name;  // null ends a module's list
  void (*call)(const char* arguments, const Size* offsets);
  const Size* host_sizes;  // both lists of sizes end in 0
  const Size* sizes;
  const Size* offsets;
  unsigned max_threads;
  unsigned shared_bytes;
};

struct Image {
  const char* arch;
  const Entry* entries;
};

enum class Access { write, read, atomic };
enum class WarpOp { shuffle, ballot, barrier };

enum class MatrixOp { mma_m16n8k16, mfma_16x16x16, wmma_16x16x16 };
enum class Half { f16, bf16 };

// The place in the source of a barrier or a warp operation.
struct Site {
  const char* file;
  int line;
};

extern "C" {
alignas(1024) extern char sim_dynamic_shared[];
const Position* sim_position();
void sim_barrier(Site site);
unsigned long long sim_warp(WarpOp op, unsigned long long mask, unsigned long long value,
                            unsigned source, Site site);
void sim_multiply(MatrixOp op, Half type, const void* a, const void* b, float* sums);
void sim_load_matrices(bool transposed, unsigned address, unsigned* registers);
unsigned sim_shared_address(const void* pointer);
void sim_copy_async(unsigned address, const void* from, Size bytes);
void sim_commit_copies();
void sim_wait_copies(Size pending);
float sim_half_to_float(unsigned short bits);
unsigned short sim_double_to_half(double x);
double sim_erfinv(double x);
}

}  // namespace sim
