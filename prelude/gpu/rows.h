// Reductions and scans. A group of threads has one row, or one piece of it. Every loop that holds a
// barrier runs equally often in all threads, because a block's rows are cut alike.
#pragma once

#include "gpu/batch.h"
#include "gpu/group.h"

namespace fuse {
namespace gpu {

constexpr int state_bytes = 32;  // STATE_BYTES in fuse/backend.py

template <class Reference>
struct Referent;
template <class T>
struct Referent<T&> {
  using type = T;
};

// Calls `f(accumulator, n)` for the nth of a pass's accumulators.
template <class Into, class F>
FUSE_FN void each_numbered(const Into& into, F f) {
  int n = 0;
  into([&](auto& accumulator) FUSE_INLINE { f(accumulator, n++); });
}

struct Row : Cursor<Row> {
  Operands memory;
  Group group;
  Point point{};
  Size number, piece = 0;
  bool is_real;  // a group past the last row repeats that row, and writes nothing
  bool has_stored = false;
  Batch<width, depth> resident{};  // the whole row, in Layout::resident

  FUSE_FN explicit Row(const Operands& memory)
      : memory(memory), group(Group::of(memory.grid.group_log)) {
    const Grid& grid = memory.grid;
    Size stack = block_number(grid);  // which of the stacks of rows that fill a block
    if constexpr (FUSE_SPLITS) {
      piece = stack;
      stack = grid.blocks[0].peel(piece);
    }
    Size wanted = stack * (block >> grid.group_log) + group.number;
    is_real = wanted < grid.count;
    number = least(wanted, grid.count - 1);
    point.locate<0, kept>(grid, number);
    if constexpr (layout == Layout::resident) {
      resident.place(grid, point, group.member * width, group.size * width, grid.length);
    }
  }

  template <int Slot>
  FUSE_FN Raw<Slot> get() const {
    return memory.read<Slot>(Offset(point.offset<Slot, kept>(memory.grid)));
  }

  template <int Slot>
  FUSE_FN void put(Raw<Slot> raw) {
    // Another member may not yet have loaded what this overwrites.
    if (!has_stored && memory.grid.in_place) target::barrier();
    has_stored = true;
    if (is_real && group.member == 0)
      *memory.pointer<Slot>(point.offset<Slot, kept>(memory.grid)) = raw;
  }

  FUSE_FN bool in(Stage stage) const { return FUSE_SPLITS && memory.grid.stage == stage; }
  FUSE_FN bool partial() const { return in(Stage::pieces); }

  FUSE_FN Size begin() const { return piece * memory.grid.piece_length; }
  FUSE_FN Size end() const { return least(begin() + memory.grid.piece_length, memory.grid.length); }

  // The place in scratch memory for one piece's total of the nth accumulator.
  template <class R>
  FUSE_FN R& saved(const R&, int n, Size of_piece) const {
    const Grid& grid = memory.grid;
    return ((Room<state_bytes>*)grid.scratch)[(n * grid.count + number) * grid.pieces + of_piece]
        .as<R>();
  }

  // Calls `step(batch)` until the batches have covered the piece. With `InOrder`, a member's
  // elements are adjacent and follow those of the member before; otherwise members interleave.
  template <bool InOrder, class Step>
  FUSE_FN void sweep(const Step& step) const {
    Size last = end(), chunked = last - last % width;
    sweep_with<InOrder, width, depth>(begin(), chunked, step);
    if constexpr (width > 1) sweep_with<InOrder, 1, 1>(chunked, last, step);
  }

  template <bool InOrder, int Width, int Depth, class Step>
  FUSE_FN void sweep_with(Size from, Size to, const Step& step) const {
    Size mine = group.member * Width * (InOrder ? Depth : 1);
    FUSE_NO_UNROLL
    for (; from < to; from += group.size * Width * Depth) {
      Batch<Width, Depth> batch{};
      batch.place(memory.grid, point, from + mine, Width * (InOrder ? 1 : group.size), to);
      step(batch);
    }
  }

  template <class Into>
  FUSE_FN void reduce(const Into& into) const {
    each_numbered(into, [&](auto& r, int n) FUSE_INLINE {
      r = group.reduce(r);
      if (partial() && is_real && group.member == 0) saved(r, n, piece) = r;
    });
  }

  template <class... Fields, class Into, class Body>
  FUSE_FN void pass(Uses<Fields...>, const Into& into, const Body& body) {
    Slots<slot_of<Fields>...> used;
    auto step = [&](auto& batch) FUSE_INLINE {
      batch.read(used, memory);
      batch.apply(body);
      if (is_real) batch.write(used, memory);
    };
    if constexpr (layout == Layout::resident) {
      step(resident);
    } else if (in(Stage::merge)) {
      merge_saved(into);
    } else {
      sweep<false>(step);
    }
    reduce(into);
  }

  template <class... Fields, class Into, class Body>
  FUSE_FN void scan(Uses<Fields...>, const Into& into, const Body& body) {
    Slots<slot_of<Fields>...> used;
    if (in(Stage::pieces)) {
      sweep<false>([&](auto& batch) FUSE_INLINE {
        batch.read(used, memory);
        batch.apply(body);
      });
      return reduce(into);
    }
    if (in(Stage::merge)) return scan_saved(into);
    if (in(Stage::resume)) {
      each_numbered(into, [&](auto& r, int n) FUSE_INLINE { r = saved(r, n, piece); });
    }
    sweep<true>([&](auto& batch) FUSE_INLINE {
      batch.read(used, memory);
      Room<state_bytes> carries[FUSE_ACCUMULATORS + 1];
      auto carry = [&](auto& r, int n) FUSE_INLINE -> auto& {
        return carries[n].template as<typename Referent<decltype(r)>::type>();
      };
      // A first run of the body only totals each member's elements, to learn where each starts.
      if (group.size > 1) {
        each_numbered(into, [&](auto& r, int n) FUSE_INLINE {
          carry(r, n) = r;
          r = {};
        });
        batch.apply(body);
        each_numbered(into, [&](auto& r, int n) FUSE_INLINE { r = group.scan(r, carry(r, n)); });
      }
      batch.apply(body);
      if (is_real) batch.write(used, memory);
      if (group.size > 1) each_numbered(into, [&](auto& r, int n) FUSE_INLINE { r = carry(r, n); });
    });
  }

  // Takes this member's share of the pieces' totals, with several loads in flight.
  template <class Into>
  FUSE_FN void merge_saved(const Into& into) const {
    constexpr int together = 4;
    Size pieces = memory.grid.pieces;
    FUSE_NO_UNROLL
    for (Size first = group.member; first < pieces; first += together * group.size) {
      each_numbered(into, [&](auto& r, int n) FUSE_INLINE {
        typename Referent<decltype(r)>::type totals[together]{};
        repeat<together>([&](int k) FUSE_INLINE {
          if (first + k * group.size < pieces) totals[k] = saved(r, n, first + k * group.size);
        });
        repeat<together>([&](int k) FUSE_INLINE { r.merge(totals[k]); });
      });
    }
  }

  // Replaces each piece's total by that of the pieces before it.
  template <class Into>
  FUSE_FN void scan_saved(const Into& into) const {
    FUSE_NO_UNROLL
    for (Size first = 0; first < memory.grid.pieces; first += group.size) {
      Size mine = first + group.member;
      bool exists = is_real && mine < memory.grid.pieces;
      each_numbered(into, [&](auto& carry, int n) FUSE_INLINE {
        typename Referent<decltype(carry)>::type total{};
        if (exists) total = saved(carry, n, mine);
        total = group.scan(total, carry);
        if (exists) saved(carry, n, mine) = total;
      });
    }
  }
};

}  // namespace gpu

template <class Args, class Body>
FUSE_FN void rows(const Args& args, const Grid& grid, Body body) {
  gpu::Row row(gpu::Operands::of(args, grid));
  body(args, row);
}

}  // namespace fuse
