// Products on a GPU, as backends/gpu/products.py plans them. The Grid's axes are the batch, the
// rows, the columns and the summed axes, and each group is counted through as one.
#pragma once

#include "gpu/rows.h"
#include "values/total.h"
#if FUSE_FRAGMENTS
#include "gpu/fragments.h"
#endif

namespace fuse {
namespace gpu {

constexpr int rows_from = FUSE_BATCH_RANK, columns_from = rows_from + FUSE_ROW_RANK;
constexpr int row_factor = FUSE_ROW_FACTOR, column_factor = 1 - row_factor;
constexpr int all_windows = FUSE_LEFT_WINDOWS + FUSE_RIGHT_WINDOWS;

struct Window {
  Size extent, first, strides[rank];
};

}  // namespace gpu

struct ProductGrid {
  Grid grid;
  gpu::Size rows, columns;
  gpu::Axis tiles;  // for one piece of the sum
  gpu::Window windows[gpu::all_windows ? gpu::all_windows : 1];
};

namespace gpu {

// A place in a factor: an offset, and the coordinate in each window. Places add up.
template <int Factor>
struct Place {
  static constexpr int windows = Factor ? FUSE_RIGHT_WINDOWS : FUSE_LEFT_WINDOWS;
  static constexpr int first_window = Factor ? FUSE_LEFT_WINDOWS : 0;

  Size offset, coordinate[windows ? windows : 1];

  template <class F>
  static FUSE_FN void each_window(F f) {
    if constexpr (windows > 0) f(0);
    if constexpr (windows > 1) f(1);
    static_assert(windows <= 2);
  }

  static FUSE_FN Place origin(const ProductGrid& space) {
    Place place{};
    each_window([&](int w)
                    FUSE_INLINE { place.coordinate[w] = space.windows[first_window + w].first; });
    return place;
  }

  // This place, moved to `index` of the axes from First to before Last.
  template <int First, int Last>
  FUSE_FN Place moved(const ProductGrid& space, Size index) const {
    if constexpr (Last == First) {
      return *this;
    } else {
      Size at = index;
      if constexpr (Last - First > 1) at = space.grid.axes[Last - 1].peel(index);
      Place place = *this;
      place.offset += at * space.grid.strides[Factor][Last - 1];
      each_window([&](int w) FUSE_INLINE {
        place.coordinate[w] += at * space.windows[first_window + w].strides[Last - 1];
      });
      return place.template moved<First, Last - 1>(space, index);
    }
  }

  // The element `step` on from here; zero if that is outside a window, or not `wanted`.
  template <class As, class T>
  FUSE_FN As read(const ProductGrid& space, const T* data, const Place& step, bool wanted) const {
    each_window([&](int w) FUSE_INLINE {
      wanted &= coordinate[w] + step.coordinate[w] < space.windows[first_window + w].extent;
    });
    return wanted ? cast<As>(load<1>(data + Offset(offset + step.offset)))[0] : As{};
  }
};

template <int... Slot>
FUSE_FN Slots<Slot...> after_factors(Slots<0, 1, Slot...>) {
  return {};
}
using EpilogueSlots = decltype(after_factors(AllSlots{}));

// Runs the body on `Count` totals of one row, whose columns are `apart` from each other.
template <class T, int Count, class Args, class Body>
FUSE_FN void finish(const Args& args, const ProductGrid& space, Size batch, Size row, Size column,
                    Size apart, const Vec<Total<T>, 1> (&totals)[Count], const Body& body) {
  Point start{};
  start.locate<0, rows_from>(space.grid, batch);
  start.locate<rows_from, columns_from>(space.grid, row);
  Batch<1, Count> elements{};
  repeat<Count>([&](int j) FUSE_INLINE {
    elements.points[j] = start;
    elements.points[j].template locate<columns_from, kept>(space.grid, column + j * apart);
    elements.exists[j] = column + j * apart < space.columns;
  });
  elements.run(EpilogueSlots{}, Operands::of(args, space.grid),
               [&](auto& at) FUSE_INLINE { body(args, at, totals[at.chunk]); });
}

#if FUSE_STEP

constexpr int step = FUSE_STEP;  // terms of the sum that are in shared memory at once
constexpr int side = 16;         // a block is a square of threads
static_assert(block == side * side);

// One factor's part of a tile, a step at a time, from global memory to the registers of a block.
// Its `Lines` are rows or columns.
template <class T, class As, int Factor, int First, int Last, int Lines>
struct Fetcher {
  static constexpr int lines = Lines;
  static constexpr int share = lines * step / block;  // elements that each thread fetches
  // Neighbouring threads fetch along whichever way the factor lies in memory.
  static constexpr bool along_sum = FUSE_ALONG_SUM >> Factor & 1;

  const T* data;
  Place<Factor> starts[along_sum ? share : 1];
  As fetched[share];

  static FUSE_FN u32 line_of(int i) {
    u32 thread = target::thread_index();
    return along_sum ? thread / step + i * (block / step) : thread % lines;
  }

  static FUSE_FN u32 term_of(int i) {
    u32 thread = target::thread_index();
    return along_sum ? thread % step : thread / lines + i * (block / lines);
  }

  // Lines past the end repeat the last one, and their totals are dropped.
  FUSE_FN void start(const ProductGrid& space, const T* factor, Size batch, Size first, Size end) {
    data = factor;
    auto matrix = Place<Factor>::origin(space).template moved<0, rows_from>(space, batch);
    repeat<along_sum ? share : 1>([&](int i) FUSE_INLINE {
      starts[i] = matrix.template moved<First, Last>(space, least(first + line_of(i), end - 1));
    });
  }

  FUSE_FN void fetch(const ProductGrid& space, Size first, Size end) {
    repeat<share>([&](int i) FUSE_INLINE {
      Size term = first + term_of(i);
      auto along = Place<Factor>{}.template moved<kept, rank>(space, term);
      fetched[i] = starts[along_sum ? i : 0].template read<As>(space, data, along, term < end);
    });
  }
};

// Which tile of the result a block has, and which piece of its sums.
struct TilePlace {
  const ProductGrid& space;
  Size number, piece, batch, first_row, first_column;

  FUSE_FN TilePlace(const ProductGrid& space) : space(space), piece(block_number(space.grid)) {
    batch = number = space.tiles.peel(piece);
    first_column = space.grid.blocks[0].peel(batch) * (side * width);
    first_row = space.grid.blocks[1].peel(batch) * (side * depth);
  }

  // Calls `f(buffer)` once each step of the sum is in that shared buffer. The next step is fetched
  // meanwhile. With two buffers, one barrier will do.
  template <class Rows, class Columns, class T, class F>
  FUSE_FN void each_step(const T* left, const T* right, F f) const {
    Rows rows;
    Columns columns;
    rows.start(space, row_factor ? right : left, batch, first_row, space.rows);
    columns.start(space, row_factor ? left : right, batch, first_column, space.columns);
    Size first = piece * space.grid.piece_length;
    Size end = first + least(space.grid.piece_length, space.grid.length - first);
    rows.fetch(space, first, end);
    columns.fetch(space, first, end);
    FUSE_NO_UNROLL for (int buffer = 0; first < end; buffer ^= 1) {
      rows.publish(buffer);
      columns.publish(buffer);
      target::barrier();
      first += step;
      rows.fetch(space, first, end);
      columns.fetch(space, first, end);
      f(buffer);
    }
  }
};

#if FUSE_FRAGMENTS

// A factor's way on through shared memory to fragments. A line's terms are adjacent there.
template <class T, int Factor, int First, int Last, int Lines>
struct Panel : Fetcher<T, T, Factor, First, Last, Lines> {
  using Base = Fetcher<T, T, Factor, First, Last, Lines>;
  static constexpr int pitch = step + 8;  // spreads the lines over the banks

  static FUSE_FN T* line(int buffer, u32 number) {
    alignas(16) FUSE_SHARED T cells[2][Lines][pitch];
    return cells[buffer][number];
  }

  FUSE_FN void publish(int buffer) const {
    repeat<Base::share>([&](int i) FUSE_INLINE {
      line(buffer, Base::line_of(i))[Base::term_of(i)] = this->fetched[i];
    });
  }
};

// A block's tile of the result, on the matrix cores. Its warps stand in two rows, and each keeps
// every other row of fragments, for a share of the columns.
template <class T>
struct ProductTile : TilePlace {
  using Rows = Panel<T, row_factor, rows_from, columns_from, side * depth>;
  using Columns = Panel<T, column_factor, columns_from, kept, side * width>;
  static constexpr int down = depth / 2, across = width / (block / warp_size / 2);
  static_assert(step == fragment_size && side == fragment_size && down && across);

  u32 y = warp_rank() % 2 * side, x = warp_rank() / 2 * across * side;
  SumFragment sums[down][across];

  FUSE_FN ProductTile(const ProductGrid& space) : TilePlace(space) {}

  FUSE_FN void multiply(const T* left, const T* right) {
    each_step<Rows, Columns>(left, right, [&](int buffer) FUSE_INLINE {
      RightFragment<T> b[across];
      repeat<across>([&](int j) FUSE_INLINE {
        b[j].load_shared_transposed(Columns::line(buffer, x + j * side), Columns::pitch);
      });
      repeat<down>([&](int i) FUSE_INLINE {
        LeftFragment<T> a;
        a.load_shared(Rows::line(buffer, y + 2 * i * side), Rows::pitch);
        repeat<across>([&](int j) FUSE_INLINE { multiply_add(sums[i][j], a, b[j]); });
      });
    });
  }

  // The sums go through shared memory a band at a time, so that the body is compiled once, and
  // neighbouring threads store neighbouring elements.
  template <class Args, class Body>
  FUSE_FN void run(const Args& args, const Body& body) {
    constexpr u32 height = 2 * side, length = Columns::lines;
    FUSE_SHARED f32 band[height][length + 4];
    multiply(args.left.data, args.right.data);
    FUSE_NO_UNROLL for (u32 done = 0; done < down; ++done) {
      repeat<across>([&](int j) FUSE_INLINE {
        sums[0][j].store(&band[y][x + j * side], length + 4);
        repeat<down>([&](int i) FUSE_INLINE { sums[i][j] = sums[least(i + 1, down - 1)][j]; });
      });
      target::barrier();
      FUSE_NO_UNROLL for (u32 at = target::thread_index(); at < height * length; at += block) {
        Size row = first_row + done * height + at / length;
        Vec<f32, 1> total[1] = {splat<1>(band[at / length][at % length])};
        if (row >= space.rows) break;
        finish<T>(args, space, batch, row, first_column + at % length, 0, total, body);
      }
      target::barrier();
    }
  }
};

#else

// A factor's way on through shared memory to the registers of a thread, which multiplies `Count`
// of its lines.
template <class T, int Factor, int First, int Last, int Count>
struct Panel : Fetcher<T, Total<T>, Factor, First, Last, side * Count> {
  using Wide = Total<T>;
  using Base = Fetcher<T, Wide, Factor, First, Last, side * Count>;
  static constexpr int run = 16 / sizeof(Wide) < Count ? 16 / sizeof(Wide) : Count;

  struct alignas(run * sizeof(Wide)) Run {
    Wide values[run];
  };

  // Padding spreads the terms of one line over the banks.
  static FUSE_FN Run& cell(int buffer, u32 term, u32 index) {
    FUSE_SHARED Run cells[2][step][Base::lines / run + 1];
    return cells[buffer][term][index];
  }

  // A thread's lines lie in runs in shared memory. Its columns are `side` apart in the result, so
  // that neighbouring threads store neighbouring elements.
  static FUSE_FN u32 position(u32 line) {
    if (Factor == row_factor) return line;
    u32 own = line / side;
    return (own / run * side + line % side) * run + own % run;
  }

  FUSE_FN void publish(int buffer) const {
    repeat<Base::share>([&](int i) FUSE_INLINE {
      u32 at = position(Base::line_of(i));
      cell(buffer, Base::term_of(i), at / run).values[at % run] = this->fetched[i];
    });
  }

  static FUSE_FN void take(int buffer, int term, u32 thread, Vec<Wide, 1> (&to)[Count]) {
    repeat<Count / run>([&](int i) FUSE_INLINE {
      Run taken = cell(buffer, term, i * side + thread);
      repeat<run>([&](int j) FUSE_INLINE { to[i * run + j] = splat<1>(taken.values[j]); });
    });
  }
};

// A block's tile of the result. Each thread keeps `depth` rows of `width` totals in registers.
template <class T>
struct ProductTile : TilePlace {
  using V = Vec<Total<T>, 1>;
  using Rows = Panel<T, row_factor, rows_from, columns_from, depth>;
  using Columns = Panel<T, column_factor, columns_from, kept, width>;

  u32 x = target::thread_index() % side, y = target::thread_index() / side;
  V totals[depth][width] = {};

  FUSE_FN ProductTile(const ProductGrid& space) : TilePlace(space) {}

  template <class F>
  FUSE_FN void each(F f) {
    repeat<depth>([&](int i) FUSE_INLINE { repeat<width>([&](int j) FUSE_INLINE { f(i, j); }); });
  }

  FUSE_FN void multiply(const T* left, const T* right) {
    each_step<Rows, Columns>(left, right, [&](int buffer) FUSE_INLINE {
      repeat<step>([&](int term) FUSE_INLINE {
        V a[depth], b[width];
        Rows::take(buffer, term, y, a);
        Columns::take(buffer, term, x, b);
        each([&](int i, int j)
                 FUSE_INLINE { totals[i][j] = add_product<T>(totals[i][j], a[i], b[j]); });
      });
    });
  }

  FUSE_FN V& saved(Size of_piece, int i, int j) const {
    u64 tile = u64(of_piece) * space.tiles.extent + number;
    return ((V*)space.grid.scratch)[((tile * depth + i) * width + j) * block + y * side + x];
  }

  template <class Args, class Body>
  FUSE_FN void run(const Args& args, const Body& body) {
    if (FUSE_PIECES && space.grid.stage == Stage::merge) {
      FUSE_NO_UNROLL for (u32 p = 0; p < space.grid.pieces; ++p) {
        each([&](int i, int j)
                 FUSE_INLINE { totals[i][j] = add_totals<T>(totals[i][j], saved(p, i, j)); });
      }
    } else {
      multiply(args.left.data, args.right.data);
    }
    if (FUSE_PIECES && space.grid.stage == Stage::pieces) {
      return each([&](int i, int j) FUSE_INLINE { saved(piece, i, j) = totals[i][j]; });
    }
    // Rows move up in turn. That keeps them in registers, with only one row's copies of the body.
    FUSE_NO_UNROLL for (u32 done = 0; done < depth; ++done) {
      Size row = first_row + (done / Rows::run * side + y) * Rows::run + done % Rows::run;
      if (row >= space.rows) break;
      finish<T>(args, space, batch, row, first_column + x, side, totals[0], body);
      each([&](int i, int j) FUSE_INLINE { totals[i][j] = totals[least(i + 1, depth - 1)][j]; });
    }
  }
};

#endif  // FUSE_FRAGMENTS

#else

// One element of the result for each thread, straight from global memory.
template <class T, class Args, class Body>
FUSE_FN void multiply_element(const Args& args, const ProductGrid& space, const Body& body) {
  Size batch = block_number(space.grid) * block + target::thread_index();
  if (batch >= space.grid.count) return;
  Size column = space.grid.blocks[0].peel(batch), row = space.grid.blocks[1].peel(batch);
  auto a = Place<row_factor>::origin(space).moved<0, rows_from>(space, batch);
  auto b = Place<column_factor>::origin(space).moved<0, rows_from>(space, batch);
  a = a.moved<rows_from, columns_from>(space, row);
  b = b.moved<columns_from, kept>(space, column);
  auto read = [&](auto start, const T* data, Size term) FUSE_INLINE {
    auto along = decltype(start){}.template moved<kept, rank>(space, term);
    return splat<1>(start.template read<Total<T> >(space, data, along, true));
  };
  const T *left = args.left.data, *right = args.right.data;
  Vec<Total<T>, 1> total[1] = {};
  for (Size term = 0; term < space.grid.length; ++term) {
    total[0] = add_product<T>(total[0], read(a, row_factor ? right : left, term),
                              read(b, row_factor ? left : right, term));
  }
  finish<T>(args, space, batch, row, column, 0, total, body);
}

#endif

template <class T, class Args, class Body>
FUSE_FN void multiply(const In<T, 0>&, const Args& args, const ProductGrid& space,
                      const Body& body) {
#if FUSE_STEP
  ProductTile<T>(space).run(args, body);
#else
  multiply_element<T>(args, space, body);
#endif
}

}  // namespace gpu

// The body gets each sum as a T. That is the factors' type, or f32 where they have half its width.
template <class T, class Args, class Body>
FUSE_FN void product(const Args& args, const ProductGrid& space, Body body) {
  gpu::multiply(args.left, args, space,
                [&](const Args& a, auto& at, const auto& total)
                    FUSE_INLINE { body(a, at, cast<T>(total)); });
}

}  // namespace fuse
