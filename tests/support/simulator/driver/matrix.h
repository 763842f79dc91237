// The matrix instructions. Nothing here comes from the prelude: each layout is the vendor's own.
//
//   mma, ldmatrix   the PTX ISA: "Matrix Fragments for mma.m16n8k16 with floating point type", and
//                   "Warp-level matrix load instruction: ldmatrix"
//   MFMA, WMMA      AMD's Matrix Instruction Calculator: the "matrix element to register mapping"
//                   that --detail-instruction prints for cdna2, cdna3 and rdna3
#pragma once

#include "async_copies.h"
#include "builtins.h"

namespace sim {

// One lane's operands. A factor's elements are numbered from the low half of its first register.
struct Lane {
  const unsigned short *a, *b;
  float* sums;
  const unsigned short* row;  // for ldmatrix
};

struct Matrices {
  unsigned short a[16][16], b[16][16];
  float* sums[16][16];
  int columns;
};

inline void gather_mma(const Lane* lanes, Matrices& to) {
  to.columns = 8;
  for (int lane = 0; lane < 32; lane++) {
    int group = lane >> 2, in_group = lane % 4;
    for (int i = 0; i < 8; i++) {
      int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
      to.a[row][in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = lanes[lane].a[i];
    }
    for (int i = 0; i < 4; i++) {
      to.b[in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = lanes[lane].b[i];
      to.sums[i < 2 ? group : group + 8][in_group * 2 + (i & 1)] = &lanes[lane].sums[i];
    }
  }
}

inline void gather_mfma(const Lane* lanes, Matrices& to) {
  to.columns = 16;
  for (int i = 0; i < 16; i++) {
    for (int k = 0; k < 16; k++) {
      int j = i, element = 2 * (k / 2 % 2) + k % 2;
      to.a[i][k] = lanes[16 * (k / 4) + i].a[element];
      to.b[k][j] = lanes[16 * (k / 4) + j].b[element];
    }
    for (int j = 0; j < 16; j++) to.sums[i][j] = &lanes[16 * (i / 4) + j].sums[i % 4];
  }
}

inline void gather_wmma(const Lane* lanes, Matrices& to) {
  to.columns = 16;
  for (int i = 0; i < 16; i++) {
    for (int k = 0; k < 16; k++) {
      int j = i;
      to.a[i][k] = lanes[i].a[k];
      to.b[k][j] = lanes[j].b[k];
      if (to.a[i][k] != lanes[i + 16].a[k] || to.b[k][j] != lanes[j + 16].b[k]) {
        grid.fail(launch_failed, "the upper half of a wave must repeat the factors of a WMMA");
      }
    }
    for (int j = 0; j < 16; j++) to.sums[i][j] = &lanes[16 * i % 32 + j].sums[i / 2];
  }
}

inline float widened(Half type, unsigned short bits) {
  unsigned wide = unsigned(bits) << 16;
  float x;
  memcpy(&x, &wide, sizeof x);
  return type == Half::f16 ? sim_half_to_float(bits) : x;
}

// Calls `f(lanes, lane)` once every lane of a whole warp of this size has given its operands.
template <class F>
void with_whole_warp(unsigned size, Lane mine, F f) {
  static Lane all[1024];
  constexpr Site site{"a matrix instruction", 0};
  unsigned lane = grid.thread % size;
  all[grid.thread] = mine;
  Mask present = grid.warp_op(WarpOp::ballot, ~Mask(0), 1, 0, site);
  if (size != grid.launch->warp_size || present != ~Mask(0) >> (64 - size)) {
    grid.fail(launch_failed, format("a matrix instruction needs a whole warp of %u lanes", size));
  }
  f(all + (grid.thread - lane), lane);
  grid.warp_op(WarpOp::ballot, ~Mask(0), 1, 0, site);
}

extern "C" {

void sim_multiply(MatrixOp op, Half type, const void* a, const void* b, float* sums) {
  Lane mine{(const unsigned short*)a, (const unsigned short*)b, sums};
  bool is_mfma = op == MatrixOp::mfma_16x16x16;
  auto gather = is_mfma ? gather_mfma : op == MatrixOp::wmma_16x16x16 ? gather_wmma : gather_mma;
  with_whole_warp(is_mfma ? 64 : 32, mine, [&](const Lane* lanes, int lane) {
    if (lane) return;
    static Matrices m;
    gather(lanes, m);
    for (int i = 0; i < 16; i++) {
      for (int k = 0; k < 16; k++) {
        float x = widened(type, m.a[i][k]);
        for (int j = 0; j < m.columns; j++) *m.sums[i][j] += x * widened(type, m.b[k][j]);
      }
    }
  });
}

// With .x4, lanes 8n to 8n + 7 give the rows of matrix n, and each four lanes get one row of it.
// With .trans they get a column.
void sim_load_matrices(bool transposed, unsigned address, unsigned* registers) {
  Lane mine{};
  mine.row = (const unsigned short*)from_shared(address);
  sim_access(Address(mine.row), 16, 16, Access::read);
  with_whole_warp(32, mine, [&](const Lane* lanes, int lane) {
    for (int n = 0; n < 4; n++) {
      auto element = [&](int line, int place) -> unsigned {
        return transposed ? lanes[8 * n + place].row[line] : lanes[8 * n + line].row[place];
      };
      registers[n] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  });
}

}  // extern "C"

}  // namespace sim
