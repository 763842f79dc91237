// The blueprint, the Grid that backends/gpu/plan.py packs, and index arithmetic.
#pragma once

#include "values.h"

namespace fuse {
namespace gpu {

#define FUSE_SPELL(letters) #letters
#define FUSE_LETTERS(letters) FUSE_SPELL(letters)

enum class Layout { flat, tiles, along, resident, across, product };

constexpr Layout layout = Layout::FUSE_LAYOUT;
constexpr u32 block = FUSE_BLOCK;  // threads
constexpr int width = FUSE_WIDTH;  // adjacent elements in a chunk
constexpr int depth = FUSE_DEPTH;  // chunks in a thread's batch
constexpr int rank = FUSE_RANK;
constexpr int kept = rank - FUSE_REDUCED;
constexpr int walked = FUSE_REDUCED ? kept : 0;  // the first axis that a position counts along

// One letter for each operand. gpu/access.h explains them.
constexpr int operands = sizeof(FUSE_LETTERS(FUSE_ROLES)) - 1;
template <int Slot>
constexpr char role = FUSE_LETTERS(FUSE_ROLES)[Slot];
template <int Slot>
constexpr char element = FUSE_LETTERS(FUSE_ELEMENTS)[Slot];
template <int Slot>
constexpr char access = FUSE_LETTERS(FUSE_ACCESS)[Slot];

// Offsets are summed as Sizes, which wrap, and then read as signed.
using Size = UInt<FUSE_INDEX_BYTES>;
using Offset = Int<FUSE_INDEX_BYTES>;

struct Axis {
  Size extent, multiplier, shift;

  // The remainder of `index` by the extent, leaving the quotient. Its top bit must be clear.
  FUSE_FN Size peel(Size& index) const {
    Size whole = index;
    index = (target::mul_high(whole, multiplier) + whole) >> u32(shift);
    return whole - index * extent;
  }
};

// A row in pieces takes a launch that totals each piece and one that merges those totals. A scan
// takes a third, which runs each piece again from the total of those before it. The last three
// stages are those of gpu/scatter.h.
enum class Stage : u32 { whole, pieces, merge, resume, clear, measure, finish };

}  // namespace gpu

struct Grid {
  char* scratch;
  gpu::Stage stage;
  u32 group_log;  // a row is shared by 2 ** group_log threads
  u32 in_place;
  u32 pieces;
  gpu::Size first_block;  // a grid past the device's limit is launched in several parts
  gpu::Size count;        // of elements or of rows
  gpu::Size length, piece_length;
  gpu::Axis blocks[2];  // how block numbers wrap, fastest first
  gpu::Axis axes[gpu::rank];
  gpu::Size strides[gpu::operands ? gpu::operands : 1][gpu::rank];
};

namespace gpu {

template <class T>
FUSE_FN T least(T x, T y) {
  return x < y ? x : y;
}

// Calls `f(0)`, ..., `f(N - 1)`, always unrolled, so that arrays it indexes stay in registers.
template <int N, class F>
FUSE_FN void repeat(F f) {
  static_assert((N & (N - 1)) == 0, "repeat takes a power of two");
  detail::each_lane(f, Count<N>{});
}

FUSE_FN Size block_number(const Grid& grid) { return grid.first_block + target::block_index(); }

// One element of the space. Coordinates that no operand needs are never computed.
struct Point {
  Size at[rank];
  Size position;  // along the row, or in the whole space of an elementwise kernel

  // Sets the coordinates from First to before Last, given their flat index.
  template <int First, int Last>
  FUSE_FN void locate(const Grid& grid, Size index) {
    if constexpr (Last - First == 1) {
      at[First] = index;
    } else if constexpr (Last > First) {
      at[Last - 1] = grid.axes[Last - 1].peel(index);
      locate<First, Last - 1>(grid, index);
    }
  }

  FUSE_FN Point moved_to(const Grid& grid, Size to) const {
    Point moved = *this;
    moved.position = to;
    moved.locate<walked, rank>(grid, to);
    return moved;
  }

  // An operand's offset from its first `Axes` coordinates.
  template <int Slot, int Axes>
  FUSE_FN Size offset(const Grid& grid) const {
    if constexpr (Axes == 0) {
      return 0;
    } else {
      return offset<Slot, Axes - 1>(grid) + at[Axes - 1] * grid.strides[Slot][Axes - 1];
    }
  }
};

}  // namespace gpu
}  // namespace fuse
