// The vendors' matrix instructions and asynchronous copies, which driver/matrix.h and
// driver/async_copies.h carry out. PTX is spelt as in assembly.py, with its operands in order.
#pragma once

#include "abi.h"

inline sim::Size __cvta_generic_to_shared(const void* pointer) {
  return sim::sim_shared_address(pointer);
}

namespace sim::ptx {

using Word = unsigned;

#define SIM_MMA(type)                                                                          \
  inline void mma_sync_aligned_m16n8k16_row_col_f32_##type##_##type##_f32(                     \
      float& d0, float& d1, float& d2, float& d3, Word a0, Word a1, Word a2, Word a3, Word b0, \
      Word b1, float c0, float c1, float c2, float c3) {                                       \
    Word a[] = {a0, a1, a2, a3}, b[] = {b0, b1};                                               \
    float sums[] = {c0, c1, c2, c3};                                                           \
    sim_multiply(MatrixOp::mma_m16n8k16, Half::type, a, b, sums);                              \
    d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];                                    \
  }
SIM_MMA(f16)
SIM_MMA(bf16)

#define SIM_LDMATRIX(options, transposed)                                                 \
  inline void ldmatrix_sync_aligned_m8n8_x4_##options##_b16(Word& r0, Word& r1, Word& r2, \
                                                            Word& r3, Word address) {     \
    Word registers[4];                                                                    \
    sim_load_matrices(transposed, address, registers);                                    \
    r0 = registers[0], r1 = registers[1], r2 = registers[2], r3 = registers[3];           \
  }
SIM_LDMATRIX(shared, false)
SIM_LDMATRIX(trans_shared, true)

inline void cp_async_cg_shared_global(Word to, const void* from, Size bytes) {
  sim_copy_async(to, from, bytes);
}
inline void cp_async_commit_group() { sim_commit_copies(); }
inline void cp_async_wait_group(Size pending) { sim_wait_copies(pending); }
inline void cp_async_wait_all() { sim_commit_copies(), sim_wait_copies(0); }

}  // namespace sim::ptx

#define SIM_BUILTIN(name, op, type)                                               \
  template <class Factor, class Sums, class... Modifiers>                         \
  Sums name(Factor a, Factor b, Sums sums, Modifiers... modifiers) {              \
    if ((modifiers || ...)) __builtin_trap(); /* none is modelled */              \
    sim::sim_multiply(sim::MatrixOp::op, sim::Half::type, &a, &b, (float*)&sums); \
    return sums;                                                                  \
  }
SIM_BUILTIN(__builtin_amdgcn_mfma_f32_16x16x16f16, mfma_16x16x16, f16)
SIM_BUILTIN(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k, mfma_16x16x16, bf16)
SIM_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32, wmma_16x16x16, f16)
SIM_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32, wmma_16x16x16, bf16)
