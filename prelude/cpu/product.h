// Products on the CPU, as backends/cpu/products.py plans them. An item of work is a block of the
// result. Its factors are packed a panel at a time, and its epilogue runs while it is in the cache.
#pragma once

#include "cpu/elementwise.h"
#include "cpu/items.h"
#include "cpu/factors.h"

namespace fuse {

using ProductGrid = Item;

namespace cpu {

// The totals that are in registers at once.
constexpr int tile_rows = FUSE_TILE_ROWS, tile_vectors = FUSE_TILE_VECTORS;
// Lanes lie along the columns; or for `dots`, along the sum. Rows that are `stacked` belong to
// different matrices, so both factors move along them. Their sums fit in one panel.
enum class Method { columns, dots, stacked };
constexpr bool dots = Method(FUSE_METHOD) == Method::dots;
constexpr bool stacked = Method(FUSE_METHOD) == Method::stacked;
constexpr int tile_columns = dots ? tile_vectors : tile_vectors * N;
constexpr int row_factor = FUSE_ROW_FACTOR, column_factor = 1 - row_factor;

constexpr i64 rounded_up(i64 x, i64 unit) { return (x + unit - 1) / unit * unit; }

// A group of axes, and how it is cut into blocks.
struct Blocks {
  i64 first_axis, rank, extent, length, count;
};

struct ProductPlan : Items {
  enum : i64 { whole, pieces, merge } stage;
  Blocks batch, rows, columns, sum;
  i64 terms;  // of a sum, in one panel
  Bounds bounds[2];

  Group group(const Blocks& blocks) const {
    return {(const Group::Axis*)(this + 1) + blocks.first_axis, blocks.rank};
  }
};

struct Span {
  i64 first, count;

  // Takes the index of a block off `number`.
  FUSE_FN Span(const Blocks& blocks, i64& number) : first(number % blocks.count * blocks.length) {
    count = blocks.extent - first < blocks.length ? blocks.extent - first : blocks.length;
    number /= blocks.count;
  }
};

// Where the operands of the epilogue are, for one block.
struct Surroundings {
  enum Lie : u8 { adjacent, same, scattered };

  i64 rows[FUSE_OPERANDS][table_length], columns[FUSE_OPERANDS][table_length];
  Lie lies[FUSE_OPERANDS][table_length];  // for each vector of columns

  FUSE_NOINLINE void find(const ProductPlan& plan, i64 batch, Span down, Span across) {
    for (int slot = 2; slot < FUSE_OPERANDS; ++slot) {
      const i64 start = plan.group(plan.batch).offset(slot, batch);
      plan.group(plan.rows).walk(slot, start, down.first, down.count, 0, rows[slot]);
      plan.group(plan.columns)
          .walk(slot, 0, across.first, across.count, rounded_up(across.count, N), columns[slot]);
      for (i64 column = 0; column < across.count; column += N) {
        const auto apart = load<N>(columns[slot] + column) - columns[slot][column];
        lies[slot][column] = all(apart == iota<i64, N>()) ? adjacent
                             : all(apart == 0)            ? same
                                                          : scattered;
      }
    }
  }
};

template <class T>
FUSE_NOINLINE void move_lanes(const T* from, const i64* from_offsets, T* to,
                              const i64* to_offsets) {
  for (int i = 0; i < N; ++i) {
    to[to_offsets ? to_offsets[i] : i] = from[from_offsets ? from_offsets[i] : i];
  }
}

// One vector of a row of a block.
struct BlockCursor {
  static constexpr int lanes = N;

  const Surroundings& places;
  i64 row, column;

  template <class T>
  FUSE_FN Vec<T, N> splat(T x) const {
    return fuse::splat<N>(x);
  }

  template <class T, int Slot>
  FUSE_FN Vec<T, N> load(const In<T, Slot>& in) const {
    const T* line = in.data + places.rows[Slot][row];
    const i64* offsets = places.columns[Slot] + column;
    const auto lie = places.lies[Slot][column];
    if (lie == Surroundings::same) return splat(fuse::load<1>(line + *offsets)[0]);
    Stored<T> gathered[N];
    if (lie == Surroundings::scattered)
      move_lanes((const Stored<T>*)line, offsets, gathered, nullptr);
    return fuse::load<N>(lie == Surroundings::adjacent ? line + *offsets : (const T*)gathered);
  }

  template <int Slot>
  FUSE_FN Vec<i64, N> load(const Index<Slot>& index) const {
    return fuse::load<N>(places.columns[Slot] + column) + places.rows[Slot][row] + index.first;
  }

  template <class T, int Slot, class V>
  FUSE_FN void store(const Out<T, Slot>& out, const V& x) const {
    T* line = out.data + places.rows[Slot][row];
    const i64* offsets = places.columns[Slot] + column;
    const bool adjacent = places.lies[Slot][column] == Surroundings::adjacent;
    T values[N];
    fuse::store(adjacent ? line + *offsets : values, x);
    if (!adjacent) move_lanes(values, nullptr, line, offsets);
  }
};

// A thread's memory.
template <class T>
struct Workspace {
  using Wide = Total<T>;
  using V = Vec<Wide, N>;
  static constexpr int panel = FUSE_MAX_ROWS * table_length;

  alignas(64) Wide row_panel[panel], column_panel[dots ? panel : max_lines * tile_columns];
  alignas(64) Wide totals[panel], lane_totals[dots ? panel : 1];
  Places rows, columns, row_terms, column_terms;
  Surroundings surroundings;

  // One tile's sums over the panels' terms, which start `to` or are added to it.
  static FUSE_NOINLINE void multiply_tile(const Wide* a, const Wide* b, i64 terms, Wide* to,
                                          i64 pitch, bool starts) {
    auto each = [](auto f) FUSE_INLINE {
      _Pragma("GCC unroll 8") for (int i = 0; i < tile_rows; ++i) {
        _Pragma("GCC unroll 8") for (int j = 0; j < tile_vectors; ++j) f(i, j);
      }
    };
    V sums[tile_rows][tile_vectors];
    each([&](int i, int j) FUSE_INLINE { sums[i][j] = V{}; });
    // Every register is taken, and unrolling makes GCC spill one.
    _Pragma("GCC unroll 1") for (const Wide* end = a + terms; a < end; a += dots ? N : 1) {
      each([&](int i, int j) FUSE_INLINE {
        const V x = dots ? load<N>(a + i * table_length) : splat<N>(a[i * table_length]);
        sums[i][j] = add_product<T>(sums[i][j], x, load<N>(b + j * (dots ? table_length : N)));
      });
      b += dots ? N : tile_columns;
    }
    each([&](int i, int j) FUSE_INLINE {
      Wide* at = to + i * pitch + j * N;
      store(at, starts ? sums[i][j] : add_totals<T>(load<N>(at), sums[i][j]));
    });
  }

  // Packs `count` lines of a factor, each with its terms in a row and zeros to fill a vector.
  template <int Factor>
  static FUSE_FN void pack_lines(const ProductPlan& plan, const T* data, const Places& lines,
                                 i64 count, Places& sum, i64 terms, Wide* to) {
    const Packer<T, windows_of[Factor]> packer{data, plan.bounds[Factor], lines, count,
                                               table_length};
    for (i64 term = 0; term < terms; term += N) packer.pack(sum, term, to + term);
    for (i64 line = 0; dots && terms % N && line < count; ++line) {
      store(to + line * table_length + terms, V{});
    }
  }

  FUSE_NOINLINE void multiply(const ProductPlan& plan, const T* const (&factors)[2], i64 batch,
                              Span down, Span across, Span sum, Wide* to) {
    const i64 height = rounded_up(down.count, tile_rows), pitch = plan.columns.length;
    const i64 width = rounded_up(across.count, tile_columns);
    auto find = [&](Places& places, int factor, const Blocks& blocks, Span span, i64 padded) {
      const Group matrices = plan.group(plan.batch);
      i64 origin[3] = {matrices.offset(factor, batch)};
      for (int w = 0; w < windows_of[factor]; ++w) {
        origin[1 + w] =
            plan.bounds[factor].first[w] + matrices.offset(Places::track(factor, w), batch);
      }
      places.find(plan.group(blocks), factor, origin, span.first, span.count, padded);
    };
    find(rows, row_factor, plan.rows, down, height);
    find(columns, column_factor, plan.columns, across, width);
    rows.measure(0, height);
    if (dots) columns.measure(0, width);
    for (i64 done = 0; done < sum.count; done += plan.terms) {
      const i64 terms = sum.count - done < plan.terms ? sum.count - done : plan.terms, zero[3] = {};
      const i64 first = sum.first + done, padded = rounded_up(terms, N);
      row_terms.find(plan.group(plan.sum), row_factor, zero, first, terms, padded);
      pack_lines<row_factor>(plan, factors[row_factor], rows, height, row_terms, terms, row_panel);
      // Stacked rows have a panel each, and are counted through with the terms.
      Group lines = plan.group(plan.sum);
      lines.rank += stacked * plan.rows.rank;
      const i64 count = stacked ? height * terms : terms;
      column_terms.find(lines, column_factor, zero, stacked ? down.first * terms : first, count,
                        padded);
      const T* const data = factors[column_factor];
      if constexpr (dots) {
        pack_lines<column_factor>(plan, data, columns, width, column_terms, terms, column_panel);
      } else {
        column_terms.measure(0, count);
      }
      const Packer<T, windows_of[column_factor]> packer{data, plan.bounds[column_factor],
                                                        column_terms, count, tile_columns};
      for (i64 column = 0; column < width; column += tile_columns) {
        for (int j = 0; !dots && j < tile_columns; j += N) {
          packer.pack(columns, column + j, column_panel + j);
        }
        for (i64 row = 0; row < height; row += tile_rows) {
          const i64 at = row * pitch + column;
          const i64 start = dots ? column * table_length : stacked * row * terms * tile_columns;
          multiply_tile(row_panel + row * table_length, column_panel + start, terms,
                        dots ? lane_totals + at * N : to + at, dots ? pitch * N : pitch, !done);
        }
      }
    }
    if constexpr (dots) fold_lanes(down.count, across.count, pitch, to);
  }

  // Columns past the end repeat the last, as they do when lanes lie along the columns.
  FUSE_FN void fold_lanes(i64 height, i64 width, i64 pitch, Wide* to) const {
    for (i64 row = 0; row < height; ++row) {
      for (i64 column = 0; column < rounded_up(width, N); ++column) {
        const Wide* lanes = lane_totals + (row * pitch + (column < width ? column : width - 1)) * N;
        auto total = load<1>(lanes);
        for (int i = 1; i < N; ++i) total = add_totals<T>(total, load<1>(lanes + i));
        store(to + row * pitch + column, total);
      }
    }
  }
};

}  // namespace cpu

template <class T, class Args, class Body>
FUSE_FN void product(const Args& args, const Item& item, Body body) {
  using namespace cpu;
  static_assert(sizeof(Workspace<T>) <= FUSE_WORKSPACE_BYTES);
  const auto& plan = (const ProductPlan&)item.all;
  auto& work = *(Workspace<T>*)item.workspace;
  i64 number = item.number;
  const Span down(plan.rows, number), across(plan.columns, number), batch(plan.batch, number);
  const Span sum(plan.sum, number);
  // Pieces keep their totals in shared memory, a block for each item.
  const i64 pitch = plan.columns.length, size = plan.rows.length * pitch;
  Total<T>* saved = (Total<T>*)plan.shared() + (plan.stage == plan.whole ? 0 : item.number * size);
  if (plan.stage == plan.merge) {
    for (i64 row = 0; row < down.count; ++row) {
      for (i64 at = row * pitch; at < row * pitch + across.count; at += N) {
        auto total = load<N>(saved + at);
        for (i64 piece = 1; piece < plan.sum.count; ++piece) {
          total = add_totals<T>(total, load<N>(saved + piece * plan.count * size + at));
        }
        store(work.totals + at, total);
      }
    }
  } else {
    work.multiply(plan, {args.left.data, args.right.data}, batch.first, down, across, sum,
                  plan.stage == plan.pieces ? saved : work.totals);
    if (plan.stage == plan.pieces) return;
  }
  const Args a = args;  // a copy, which stores cannot be suspected of changing
  work.surroundings.find(plan, batch.first, down, across);
  for (BlockCursor at{work.surroundings, 0, 0}; at.row < down.count; ++at.row) {
    for (at.column = 0; at.column < across.count; at.column += N) {
      body(a, at, cast<T>(load<N>(work.totals + at.row * pitch + at.column)));
    }
  }
}

}  // namespace fuse
