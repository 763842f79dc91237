// Elementwise kernels: over the flattened space, or in tiles when an input is transposed.
#pragma once

#include "gpu/batch.h"

namespace fuse {
namespace gpu {

// Runs the whole batch that starts at `first`, with no test on any element.
template <int Width, int Depth, class Body>
FUSE_FN void run_whole(const Operands& memory, Size first, const Body& body) {
  Batch<Width, Depth> batch{};
  repeat<Depth>([&](int k) FUSE_INLINE {
    batch.points[k] = Point{}.moved_to(memory.grid, first + k * block * Width);
    batch.exists[k] = true;
  });
  batch.run(AllSlots{}, memory, body);
}

// What is left after the last full block goes to further blocks, at one element a thread.
template <class Body>
FUSE_FN void run_flat(const Operands& memory, const Body& body) {
  constexpr Size per_block = block * width * depth;
  Size number = block_number(memory.grid), count = memory.grid.count, full = count / per_block;
  u32 thread = target::thread_index();
  if (per_block > block && number < full) {
    run_whole<width, depth>(memory, number * per_block + thread * width, body);
  } else {
    Size position = full * per_block + (number - full) * block + thread;
    if (position < count) run_whole<1, 1>(memory, position, body);
  }
}

#if FUSE_TILE

// A block's square of the last two axes. Rows are padded so that a column spans all banks.
template <int Side>
struct Tile {
  static constexpr int x = rank - 1, y = rank - 2;
  using Part = Batch<width, depth>;

  // Where chunk `k` of this thread starts: on which line of the tile, and how far along it.
  static FUSE_FN u32 line(int k) {
    return target::thread_index() / (Side / width) + k * (Side / depth);
  }
  static FUSE_FN u32 start() { return target::thread_index() % (Side / width) * width; }

  template <int Slot>
  static FUSE_FN Raw<Slot>& cell(u32 at_x, u32 at_y) {
    FUSE_SHARED Raw<Slot> cells[Side][Side + 1];
    return cells[at_x][at_y];
  }

  template <int Along, int Across>
  static FUSE_FN void place(Part& part, const Grid& grid, const Point& corner) {
    repeat<depth>([&](int k) FUSE_INLINE {
      Point& point = part.points[k] = corner;
      point.at[Along] += start();
      point.at[Across] += line(k);
      part.exists[k] = point.at[x] < grid.axes[x].extent && point.at[y] < grid.axes[y].extent;
    });
  }

  // Calls `f(slot, chunk, lane)` for each of this thread's elements of each transposed input.
  template <class F>
  static FUSE_FN void each_transposed(F f) {
    AllSlots::each([&](auto slot) FUSE_INLINE {
      if constexpr (is_tiled<decltype(slot)::slot>) {
        repeat<depth * width>([&](int i) FUSE_INLINE { f(slot, i / width, i % width); });
      }
    });
  }

  template <class Body>
  static FUSE_FN void run(const Operands& memory, const Body& body) {
    const Grid& grid = memory.grid;
    Size number = block_number(grid);
    Point corner{};
    corner.at[x] = grid.blocks[0].peel(number) * Side;
    corner.at[y] = grid.blocks[1].peel(number) * Side;
    corner.locate<0, y>(grid, number);

    Part columns{}, rows{};
    place<y, x>(columns, grid, corner);
    place<x, y>(rows, grid, corner);
    AllSlots::each([&](auto slot) FUSE_INLINE {
      constexpr int S = decltype(slot)::slot;
      (is_tiled<S> ? columns : rows).template read_one<S>(memory);
    });
    each_transposed([&](auto slot, int k, int lane) FUSE_INLINE {
      constexpr int S = decltype(slot)::slot;
      cell<S>(line(k), start() + lane) = columns.template held<S>().chunks[k].raw[lane];
    });
    target::barrier();
    each_transposed([&](auto slot, int k, int lane) FUSE_INLINE {
      constexpr int S = decltype(slot)::slot;
      rows.template held<S>().chunks[k].raw[lane] = cell<S>(start() + lane, line(k));
    });
    rows.apply(body);
    rows.write(AllSlots{}, memory);
  }
};

#endif

}  // namespace gpu

template <class Args, class Body>
FUSE_FN void elementwise(const Args& args, const Grid& grid, Body body) {
  auto memory = gpu::Operands::of(args, grid);
  auto on_element = [&](auto& at) FUSE_INLINE { body(args, at); };
#if FUSE_TILE
  gpu::Tile<FUSE_TILE>::run(memory, on_element);
#else
  gpu::run_flat(memory, on_element);
#endif
}

}  // namespace fuse
