// NVIDIA's tensor cores and asynchronous copies, from sm_80. target/matrix.h has the interface.
#pragma once

#define FUSE_HAS_MATRIX_UNIT (__CUDA_ARCH__ >= 800)
#define FUSE_HAS_MATRIX_LOAD FUSE_HAS_MATRIX_UNIT
#define FUSE_HAS_ASYNC_COPY FUSE_HAS_MATRIX_UNIT

#if FUSE_HAS_MATRIX_UNIT

namespace fuse::target {

FUSE_FN unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The instruction has 8 columns, so it runs twice. Each matrix is four 8 x 8 quarters, taken down
// and then across, and a lane has a pair of elements in each.
struct MatrixUnit {
  static constexpr int factor_words = 4, sums = 8;

  static FUSE_FN Cell left(int lane, int i) {
    return {i / 2 % 2 * 8 + lane / 4, i / 4 * 8 + lane % 4 * 2 + i % 2};
  }
  static FUSE_FN Cell right(int lane, int i) {
    return {i / 2 % 2 * 8 + lane % 4 * 2 + i % 2, i / 4 * 8 + lane / 4};
  }
  static FUSE_FN Cell sum(int lane, int i) { return left(lane, i); }

  template <bool Bfloat>
  static FUSE_FN void multiply_add(float (&c)[8], const unsigned (&a)[4], const unsigned (&b)[4]) {
    eight_columns<Bfloat>(c, a, b);
    eight_columns<Bfloat>(c + 4, a, b + 2);
  }

  // Eight lanes name the lines of each quarter. `Turned` says that those lines are columns.
  template <bool Right, bool Turned>
  static FUSE_FN void load(unsigned (&to)[4], const void* tile, int pitch, int lane) {
    int down = lane / 8 % 2 * 8, across = lane / 16 * 8;
    int offset = Turned ? (across + lane % 8) * pitch + down : (down + lane % 8) * pitch + across;
    unsigned line = shared_address(tile) + 2 * offset;
    if constexpr (Right == Turned) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(line)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(line)
                   : "memory");
    }
  }

  template <bool Bfloat>
  static FUSE_FN void eight_columns(float* c, const unsigned* a, const unsigned* b) {
    if constexpr (Bfloat) {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    } else {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }
  }
};

// Starts to copy 16 aligned bytes from global memory to shared memory.
FUSE_FN void copy_async(void* to, const void* from) {
  unsigned address = shared_address(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(address), "l"(from) : "memory");
}

FUSE_FN void commit_copies() { asm volatile("cp.async.commit_group;" : : : "memory"); }

template <int Pending>
FUSE_FN void wait_copies() {
  if constexpr (Pending == 0) {
    asm volatile("cp.async.wait_all;" : : : "memory");
  } else {
    asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
  }
}

}  // namespace fuse::target

#endif
