// The ready-made loops of a reducer. They take the steps of cpu/rows.h, lane for lane, on an
// accumulator that is held as blocks, so that they serve kernels of any number of lanes.
#pragma once

#include "cpu/lanes.h"
#include "cpu/plain_calls.h"

namespace fuse::plain {

template <template <class, int> class Kind, class T>
struct Blocks {
  static constexpr int N = block_lanes;
  using R = Kind<T, N>;
  using Result = ElementOf<decltype(R{}.result())>;
  static constexpr bool positions = is_same<R, ArgMax<T, N>> || is_same<R, ArgMin<T, N>>;

  template <class Element>
  static FUSE_FN auto read(const Span& x, i64 line, i64 block) {
    return load<N>((const Element*)x.at(line, block * N * sizeof(Element)));
  }

  static void start(char* state, i64 lanes) {
    for (i64 block = 0; block < lanes / N; ++block) ((R*)state)[block] = R{};
  }

  static void add(char* state, i64 low, i64 high, const Span& x, const Span& position, i64 lines) {
    for (i64 block = low / N; block * N < high; ++block) {
      R& saved = ((R*)state)[block];
      R r = saved;
      for (i64 line = 0; line < lines; ++line) {
        if constexpr (positions) {
          r.add(read<T>(x, line, block), read<i64>(position, line, block));
        } else {
          r.add(read<T>(x, line, block));
        }
      }
      const int from = low - block * N, to = high - block * N;
      saved = from <= 0 && to >= N ? r : cpu::within<N>(from, to, r, saved);
    }
  }

  static FUSE_NOINLINE void merge(char* state, const char* later, i64 lanes) {
    for (i64 block = 0; block < lanes / N; ++block) {
      ((R*)state)[block].merge(((const R*)later)[block]);
    }
  }

  static void fold(char* state, i64 lanes) {
    R* const blocks = (R*)state;
    for (i64 half = lanes / 2; half >= N; half /= 2) merge(state, (char*)(blocks + half / N), half);
    R r = blocks[0];
    cpu::fold_lanes<N / 2>(r);
    r = cpu::spread<N, 0>(r);
    for (i64 block = 0; block < lanes / N; ++block) blocks[block] = r;
  }

  static void result(const char* state, i64 lanes, char* out) {
    for (i64 block = 0; block < lanes / N; ++block) {
      store((Result*)out + block * N, ((const R*)state)[block].result());
    }
  }

  static constexpr Reducer reducer{start, add, merge, fold, result};

  // The steps of `scan_lanes` that move lanes by less than a block.
  template <int Shift>
  static FUSE_FN void scan_within(R* own, i64 count) {
    R before{};
    for (i64 block = 0; block < count; ++block) {
      R earlier = cpu::slid<N - Shift>(before, own[block]);
      before = own[block];
      earlier.merge(before);
      own[block] = earlier;
    }
    if constexpr (2 * Shift < N) scan_within<2 * Shift>(own, count);
  }

  static void scan(char* state, i64 lanes, bool across, const Span& out, const Span& x, i64 lines) {
    R* const saved = (R*)state;
    const i64 count = lanes / N;
    R own[64 / N];
    for (i64 line = 0; line < lines; ++line) {
      for (i64 block = 0; block < count; ++block) {
        R r = across ? saved[block] : R{};
        r.add(read<T>(x, line, block));
        (across ? saved : own)[block] = r;
      }
      if (!across) scan_within<1>(own, count);
      for (i64 shift = 1; !across && shift < count; shift *= 2) {
        for (i64 block = count; block--;) {
          R earlier = block < shift ? R{} : own[block - shift];
          earlier.merge(own[block]);
          own[block] = earlier;
        }
      }
      for (i64 block = 0; block < count; ++block) {
        R r = saved[across ? block : 0];  // along a row, every lane carries the same
        if (!across) r.merge(own[block]);
        store((Result*)out.at(line, 0) + block * N, r.result());
        if (!across && block == count - 1) saved[0] = cpu::spread<N, N - 1>(r);
      }
    }
  }
};

}  // namespace fuse::plain

#define FUSE_REDUCE(symbol, Kind, T) \
  extern "C" __attribute__((visibility("default"))) const Reducer symbol = Blocks<Kind, T>::reducer;

#define FUSE_SCAN(symbol, Kind, T)                                                    \
  extern "C" FUSE_KERNEL symbol(char* state, i64 lanes, bool across, const Span& out, \
                                const Span& x, i64 lines) {                           \
    Blocks<Kind, T>::scan(state, lanes, across, out, x, lines);                       \
  }
