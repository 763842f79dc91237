// Scatter-reduce on the CPU. Its routine runs no element twice, and takes them in C order.
#pragma once

#include "cpu/combine.h"
#include "cpu/elementwise.h"

namespace fuse {

using ScatterGrid = Grid;

template <class Combine, class Args, class T, class Body>
FUSE_NOINLINE void scatter_reduce(const Table<T>& table, const Args& args, const Grid& grid,
                                  Body body) {
  const Args a = args;  // a copy, which stores cannot be suspected of changing
  T* const data = table.data;
  const i64 length = grid.length;
  cpu::Cursor at;
  auto into = [&](const auto& positions, const auto& values, const auto& wanted) FUSE_INLINE {
    cpu::combine_lanes<Combine>(data, positions, values, wanted, length - at.first);
  };
  for (i64 line = 0; line < grid.lines; ++line) {
    at.move_to(grid, line);
    for (at.first = 0; at.first < length; at.first += cpu::N) body(a, at, into);
  }
}

}  // namespace fuse
