// Reading the factors of a product on the CPU: tables of offsets, and packing into panels.
#pragma once

#include "values/reducers.h"
#include "values/total.h"
#include "cpu/elementwise.h"

namespace fuse::cpu {

constexpr int windows_of[] = {FUSE_LEFT_WINDOWS, FUSE_RIGHT_WINDOWS};
constexpr int max_lines = FUSE_MAX_LINES;  // of a block, in any direction
constexpr int table_length = max_lines + 16;

// Axes that are counted through as one, fastest first. Strides are those of each operand, and then
// of each window's coordinate.
struct Group {
  struct Axis {
    i64 extent, strides[FUSE_OPERANDS + windows_of[0] + windows_of[1]];
  };

  const Axis* axes;
  i64 rank;

  // Sets `to` to the offsets of `count` positions, and repeats the last up to `padded`.
  FUSE_NOINLINE void walk(int track, i64 start, i64 first, i64 count, i64 padded, i64* to) const {
    i64 at[64];
    for (i64 i = 0; i < rank; ++i) {
      at[i] = first;
      first = first < axes[i].extent ? 0 : first / axes[i].extent;
      at[i] -= first * axes[i].extent;
      start += at[i] * axes[i].strides[track];
    }
    const i64 step = axes->strides[track];
    const auto steps = iota<i64, 4>() * step;
    i64* const end = to + count;
    for (i64* run = to; run < end;) {
      const i64 length = axes->extent - at[0] < end - run ? axes->extent - at[0] : end - run;
      auto offsets = steps + start;
      for (i64 i = 0; i < length; i += 4, offsets += 4 * step) store(run + i, offsets);
      run += length;
      start -= at[0] * step, at[0] = 0;
      for (i64 i = 1; i < rank; ++i) {
        start += axes[i].strides[track];
        if (++at[i] < axes[i].extent) break;
        start -= at[i] * axes[i].strides[track], at[i] = 0;
      }
    }
    for (i64 i = count; i < padded; ++i) to[i] = end[-1];
  }

  FUSE_FN i64 offset(int track, i64 position) const {
    i64 found[4];
    walk(track, 0, position, 1, 1, found);
    return found[0];
  }
};

// What a plan says of one factor. The memory from `low` to before `high` can be read.
struct Bounds {
  i64 low, high, first[2], extent[2];
};

// Where some lines or lanes of a factor are: their offsets, and coordinates in each window.
struct Places {
  i64 offset[table_length], coordinate[2][table_length];
  i64 step;       // along the fastest axis
  i64 low, high;  // the extreme offsets, once measured

  // `origin` is the offset and coordinates of position zero.
  FUSE_FN void find(const Group& group, int factor, const i64* origin, i64 first, i64 count,
                    i64 padded) {
    step = group.axes->strides[factor];
    group.walk(factor, origin[0], first, count, padded, offset);
    for (int w = 0; w < windows_of[factor]; ++w) {
      group.walk(track(factor, w), origin[1 + w], first, count, padded, coordinate[w]);
    }
  }

  FUSE_NOINLINE void measure(i64 first, i64 count) {
    low = high = offset[first];
    for (i64 i = first; i < first + count; ++i) {
      low = offset[i] < low ? offset[i] : low;
      high = offset[i] > high ? offset[i] : high;
    }
  }

  static constexpr int track(int factor, int window) {
    return FUSE_OPERANDS + factor * windows_of[0] + window;
  }
};

// Copies one vector of lanes from each of some lines of a factor, with zeros outside its windows.
template <class T, int Windows>
struct Packer {
  using Wide = Total<T>;
  using Coordinate = Int<FUSE_VECTOR_BYTES / N>;

  const T* data;
  const Bounds& bounds;
  const Places& lines;
  i64 count, pitch;

  // `read` takes a line's offset, and the mask of the lanes that are inside.
  template <class Read>
  FUSE_FN void each_line(const Places& lanes, i64 lane, Wide* to, Read read) const {
    // Offset by the most negative number, one signed comparison tests both ends of a window.
    constexpr i64 bias = Coordinate(1ull << (8 * sizeof(Coordinate) - 1));
    Vec<Coordinate, N> at[2], end[2];
    _Pragma("GCC unroll 2") for (int w = 0; w < Windows; ++w) {
      at[w] = cast<Coordinate>(load<N>(lanes.coordinate[w] + lane)) + bias;
      end[w] = splat<N>(Coordinate(bounds.extent[w] + bias));
    }
    const Places& from = lines;
    for (i64 line = 0, last = count, step = pitch; line < last; ++line, to += step) {
      auto inside = splat<N>(Coordinate(0)) == 0;
      _Pragma("GCC unroll 2") for (int w = 0; w < Windows; ++w) {
        inside = inside & (end[w] > at[w] + from.coordinate[w][line]);
      }
      const Vec<Wide, N> x = cast<Wide>(read(from.offset[line], inside));
      store(to, Windows ? where(inside, x, Vec<Wide, N>{}) : x);
    }
  }

  FUSE_FN bool can_read(i64 low, i64 high) const {
    return low + lines.low >= bounds.low && high + lines.high < bounds.high;
  }

  // Lanes that are one or two runs of elements, `Step` apart, take a load or two for each run.
  template <int Step>
  FUSE_FN bool pack_runs(const Places& lanes, i64 lane, Wide* to) const {
    const auto starts = load<N>(lanes.offset + lane) - iota<i64, N>() * Step;
    const i64 a = starts[0], b = starts[N - 1];
    if (!can_read(a < b ? a : b, (a < b ? b : a) + N * Step - 1)) return false;
    auto run = [data = data](i64 offset) FUSE_INLINE {
      if constexpr (Step == 1) {
        return load<N>(data + offset);
      } else {
        return load<N>((const Complex<T>*)(data + offset)).re;
      }
    };
    if (all(starts == a)) {
      each_line(lanes, lane, to, [&](i64 line, auto) FUSE_INLINE { return run(a + line); });
    } else if (all((starts == a) | (starts == b))) {
      const auto in_first = cast<Coordinate>(starts == a) != 0;
      each_line(lanes, lane, to, [&](i64 line, auto) FUSE_INLINE {
        return where(in_first, cast<Wide>(run(a + line)), cast<Wide>(run(b + line)));
      });
    } else {
      return false;
    }
    return true;
  }

  FUSE_NOINLINE void pack(Places& lanes, i64 lane, Wide* to) const {
    if (lanes.step == 1 && pack_runs<1>(lanes, lane, to)) return;
    if constexpr (is_float<T> && Windows) {
      if (lanes.step == 2 && pack_runs<2>(lanes, lane, to)) return;
    }
    const i64* offsets = lanes.offset + lane;
    const T* const from = data;
    if (Windows) lanes.measure(lane, N);
    if (!Windows || can_read(lanes.low, lanes.high)) {
      each_line(lanes, lane, to, [&](i64 line, auto) FUSE_INLINE {
        return load_each<N>(from + line, [&](int i) FUSE_INLINE { return offsets[i]; });
      });
    } else if constexpr (Windows > 0) {
      each_line(lanes, lane, to, [&](i64 line, auto inside) FUSE_INLINE {
        i64 safe[N];
        store(safe, where(inside, load<N>(offsets) + line, bounds.low));
        return load_each<N>(from, [&](int i) FUSE_INLINE { return safe[i]; });
      });
    }
  }
};

}  // namespace fuse::cpu
