// Products of 16 x 16 matrices, each spread over the lanes of a whole warp. Which lane has which
// element is the target's affair. docs/prelude.md describes the interface.
#pragma once

#include "gpu/block.h"
#include "target/matrix.h"

namespace fuse {

constexpr int fragment_size = 16;
constexpr bool has_matrix_cores = FUSE_HAS_MATRIX_UNIT;

namespace raw {

using target::Cell;

#if FUSE_HAS_MATRIX_UNIT
using target::MatrixUnit;
#else
// Plain loops. A lane has a line of each factor, and fetches the rows that it needs from others.
struct MatrixUnit {
  static constexpr int factor_words = 8, sums = 16 * 16 / warp_size;

  static FUSE_FN Cell left(int lane, int i) { return {lane % 16, i}; }
  static FUSE_FN Cell right(int lane, int i) { return {i, lane % 16}; }
  static FUSE_FN Cell sum(int lane, int i) { return {lane / 16 * sums + i, lane % 16}; }

  template <bool Bfloat>
  static FUSE_FN void multiply_add(f32 (&c)[sums], const u32 (&a)[8], const u32 (&b)[8]) {
    using T = Choose<Bfloat, bfloat16, f16>;
    auto wide = [](u32 bits) FUSE_INLINE { return cast<f32>(splat<1>(T{u16(bits)}))[0]; };
    _Pragma("unroll") for (int i = 0; i < sums; ++i) {
      _Pragma("unroll") for (int word = 0; word < 8; ++word) {
        u32 pair = target::shuffle(a[word], sum(lane_rank(), i).row);
        c[i] = target::fma(wide(pair), wide(b[word]), c[i]);
        c[i] = target::fma(wide(pair >> 16), wide(b[word] >> 16), c[i]);
      }
    }
  }
};
#endif

// Where a fragment's cells lie in memory, and how many of its rows and columns exist there.
struct Placement {
  i64 row_stride, column_stride, rows, columns;

  FUSE_FN bool has(Cell cell) const { return cell.row < rows && cell.column < columns; }
  FUSE_FN i64 offset(Cell cell) const {
    return cell.row * row_stride + cell.column * column_stride;
  }
};

template <class T, bool Right>
struct Factor {
  static_assert(is_same<T, f16> || is_same<T, bfloat16>, "a factor's type is f16 or bfloat16");
  static constexpr int elements = 2 * MatrixUnit::factor_words;

  u32 words[MatrixUnit::factor_words];

  FUSE_FN void load(const T* data, i64 row_stride, i64 column_stride = 1, i64 rows = fragment_size,
                    i64 columns = fragment_size) {
    Placement place{row_stride, column_stride, rows, columns};
    fill([&](int i) FUSE_INLINE { return place.has(cell(i)) ? data[place.offset(cell(i))] : T{}; });
  }

  // The quick forms, for a whole fragment in shared memory whose lines start on 16-byte boundaries.
  FUSE_FN void load_shared(const T* tile, int pitch) { load_lines<false>(tile, pitch); }
  FUSE_FN void load_shared_transposed(const T* tile, int pitch) { load_lines<true>(tile, pitch); }

 private:
  static FUSE_FN Cell cell(int i) {
    return Right ? MatrixUnit::right(lane_rank(), i) : MatrixUnit::left(lane_rank(), i);
  }

  template <class F>
  FUSE_FN void fill(F element) {
    _Pragma("unroll") for (int i = 0; i < elements; i += 2) {
      words[i / 2] = element(i).bits | u32(element(i + 1).bits) << 16;
    }
  }

  template <bool Turned>
  FUSE_FN void load_lines(const T* tile, int pitch) {
#if FUSE_HAS_MATRIX_LOAD
    MatrixUnit::load<Right, Turned>(words, tile, pitch, lane_rank());
#else
    auto at = [&](int i) FUSE_INLINE {
      Cell own = cell(i);
      return tile + (Turned ? own.column * pitch + own.row : own.row * pitch + own.column);
    };
    if constexpr (Right == Turned) {  // a lane's elements are then adjacent
      auto run = *(const Run<u32, elements / 2>*)at(0);
      _Pragma("unroll") for (int i = 0; i < elements / 2; ++i) words[i] = run.at[i];
    } else {
      fill([&](int i) FUSE_INLINE { return *at(i); });
    }
#endif
  }
};

}  // namespace raw

template <class T>
using LeftFragment = raw::Factor<T, false>;
template <class T>
using RightFragment = raw::Factor<T, true>;

// Starts at zero.
struct SumFragment {
  Vec<f32, raw::MatrixUnit::sums> values{};  // this lane's

  // Calls `f(row, column, value)` on each of this lane's values, which it may change.
  template <class F>
  FUSE_FN void each(F f) {
    _Pragma("unroll") for (int i = 0; i < raw::MatrixUnit::sums; ++i) {
      raw::Cell cell = raw::MatrixUnit::sum(lane_rank(), i);
      f(cell.row, cell.column, values.part[i]);
    }
  }

  template <class T>
  FUSE_FN void load(const T* data, i64 row_stride, i64 column_stride = 1, i64 rows = fragment_size,
                    i64 columns = fragment_size) {
    raw::Placement place{row_stride, column_stride, rows, columns};
    each([&](int row, int column, f32& value) FUSE_INLINE {
      raw::Cell cell{row, column};
      value = place.has(cell) ? cast<f32>(splat<1>(data[place.offset(cell)]))[0] : 0;
    });
  }

  template <class T>
  FUSE_FN void store(T* data, i64 row_stride, i64 column_stride = 1, i64 rows = fragment_size,
                     i64 columns = fragment_size) const {
    raw::Placement place{row_stride, column_stride, rows, columns};
    SumFragment(*this).each([&](int row, int column, f32 value) FUSE_INLINE {
      raw::Cell cell{row, column};
      if (place.has(cell)) data[place.offset(cell)] = cast<T>(splat<1>(value))[0];
    });
  }
};

template <class T>
FUSE_FN void multiply_add(SumFragment& sums, const LeftFragment<T>& a, const RightFragment<T>& b) {
  raw::MatrixUnit::multiply_add<is_same<T, bfloat16>>(sums.values.part, a.words, b.words);
}

}  // namespace fuse
