// Reductions and scans on the CPU. With lanes along rows, a line of the tile is a row. With lanes
// across rows, a line holds one element of each row. cpu/plain.cpp must add in the same order.
#pragma once

#include "cpu/elementwise.h"
#include "cpu/lanes.h"

namespace fuse {
namespace cpu {

constexpr bool across = FUSE_ACROSS;

template <int Shift, class R>
FUSE_FN void scan_lanes(R& r) {
  R earlier = slid<N - Shift>(R{}, r);
  earlier.merge(r);
  r = earlier;
  if constexpr (2 * Shift < N) scan_lanes<2 * Shift>(r);
}

template <class R>
FUSE_FN R restore(const char* state, const R&) {
  return *(const R*)state;
}

template <class R>
FUSE_FN void save(char* state, const R& r) {
  *(R*)state = r;
}

template <class R>
void fold_state(char* state, i64) {
  R r = *(R*)state;
  fold_lanes<N / 2>(r);
  save(state, spread<N, 0>(r));
}

template <class R>
void merge_states(char* state, const char* later, i64) {
  ((R*)state)->merge(*(const R*)later);
}

template <class R>
constexpr int saved_bytes(const R&) {
  return (sizeof(R) + 63) / 64 * 64;
}

// `at` in a pass. With `TotalsOnly`, the compiler drops all but a scan's input.
template <bool TotalsOnly>
struct PassCursor : Cursor {
  i64 length, kept_step;
  char* kept;
  i64 step[FUSE_OPERANDS + 1], drift[FUSE_OPERANDS + 1];

  // Asks for an input's lanes further along this line, or in a later one.
  template <class T, int Slot>
  FUSE_FN void prefetch(const In<T, Slot>*, bool along = false) const {
    if constexpr (!is_uniform<Slot>) {
      fetch((const T*)pointer[Slot] + first, along ? lookahead : ahead[Slot]);
    }
  }
  FUSE_FN void prefetch(const void*, bool = false) const {}

  // Columns go down a tile side by side. If the tile is one stretch of memory, each takes a share
  // of the next one instead, so that memory is asked for in order.
  template <class T, int Slot>
  FUSE_FN void share_out(const In<T, Slot>*, i64 lines) {
    const bool dense = u64(step[Slot] - 1) < (length + N) * sizeof(T);
    if (dense) ahead[Slot] += first * sizeof(T) * (lines - 1);
    drift[Slot] = dense ? N * sizeof(T) - step[Slot] : 0;
  }
  FUSE_FN void share_out(const void*, i64) {}

  template <class Operand>
  FUSE_FN void next_line(const Operand*) {
    pointer[slot_of<Operand>] += step[slot_of<Operand>];
    ahead[slot_of<Operand>] += drift[slot_of<Operand>];
  }

  template <class T>
  FUSE_FN T* kept_at(int number) const {
    return (T*)(kept + number * kept_step) + first;
  }

  template <class T>
  FUSE_FN Vec<T, N> keep(int number, const Vec<T, N>& x) const {
    if constexpr (FUSE_KEEPS) fuse::store(kept_at<T>(number), x);
    return x;
  }

  // Where the value was kept, the compiler drops the work of computing it `again`.
  template <class T>
  FUSE_FN Vec<T, N> recall(int number, const Vec<T, N>& again) const {
    if constexpr (FUSE_KEEPS) return fuse::load<N>(kept_at<T>(number));
    return again;
  }

  template <class R, class... V>
  FUSE_FN void add(R& r, const V&... x) const {
    r.add(x...);
  }

  template <class R, class V>
  FUSE_FN auto scan(R& r, const V& x) const {
    if constexpr (across || TotalsOnly) {
      r.add(x);
      return r.result();
    } else {
      R own{};
      own.add(x);
      if (first + N > length) own = within<N>(0, length - first, own, R{});
      scan_lanes<1>(own);
      r.merge(own);
      auto running = r.result();
      r = spread<N, N - 1>(r);
      return running;
    }
  }

  template <class Operand, class V>
  FUSE_FN void store(const Operand& out, const V& x) const {
    if constexpr (!TotalsOnly) Cursor::store(out, x);
  }
};

// One row, or one for each lane.
struct Row : Cursor {
  const Grid& grid;
  char* state;
  int passes = 0;
  i64 earlier_bytes = 0, state_bytes = 0;  // of saved accumulators, without and with this pass's
  bool stopped = false;

  FUSE_FN Row(const Grid& tile, i64 index) : grid(tile) {
    state = grid.state ? grid.state + index * grid.state_step : nullptr;
    first = !across ? 0 : index * N < grid.last ? index * N : grid.last;
    stream = false;
    move_to(grid, across ? 0 : index);
  }

  FUSE_FN bool partial() const { return stopped; }

  template <class T, int Slot, class V>
  FUSE_FN void store(const Out<T, Slot>& out, const V& x) const {
    if constexpr (across) {
      Cursor::store(out, x);
    } else {
      *(T*)pointer[Slot] = x[0];
    }
  }

  // The compiler copies a body into each function around it in turn, so the loop is right here.
  template <class... Operands, class Into, class Body>
  FUSE_FN void pass(Uses<Operands...> used, Into into, Body body) {
    if (open(into)) {
      if constexpr (across) {
        sweep<false>(used, body);
      } else {
        // Whole vectors, and then the same loop once more for a ragged end.
        auto at = cursor<false>(used);
        alignas(64) char before[FUSE_ACCUMULATORS * (32 * N + 64) + 1];
        for (i64 end = at.length & -N;; end = at.length) {
          if (at.first < end) {  // GCC does not move the test to the loop's end by itself
            do {
              // The second pass finds its row in the cache, which leaves time to fetch the next.
              if (passes <= 2) (at.prefetch((Operands*)nullptr, passes == 1), ...);
              body(at);
            } while ((at.first += N) < end);
          }
          if (end == at.length) break;
          save_all(into, before);
          at.first = grid.last;
        }
        if (at.length % N) drop_repeats(into, before);
        if (!state) into([](auto& r) FUSE_INLINE { fold_lanes<N / 2>(r); });
      }
      close(used, into);
    }
    // Seeing that all lanes are equal, the compiler computes per-row values once.
    if constexpr (!across) into([](auto& r) FUSE_INLINE { r = spread<N, 0>(r); });
  }

  template <class... Operands, class Into, class Body>
  FUSE_FN void scan(Uses<Operands...> used, Into into, Body body) {
    if (!open(into)) return;
    if (grid.totals_only) {
      sweep<true>(used, body);
    } else {
      sweep<false>(used, body);
    }
    close(used, into);
  }

 protected:
  // Restores the next pass's accumulators if they were saved, and returns whether the pass is due.
  template <class Into>
  FUSE_FN bool open(Into into) {
    const bool finished = state && passes < grid.pass;
    ++passes;
    earlier_bytes = state_bytes;
    into([&](auto& r) FUSE_INLINE {
      if (finished || (state && !grid.describe)) r = restore(state + state_bytes, r);
      state_bytes += saved_bytes(r);
    });
    return !finished;
  }

  template <class... Operands, class Into>
  FUSE_FN void close(Uses<Operands...>, Into into) {
    if (!state) return;
    stopped = true;
    save_all(into, state + earlier_bytes);
    if (Pass* about = grid.describe) {
      *about = {true, (0ull | ... | (1ull << slot_of<Operands>)), earlier_bytes, 0,
                about->accumulators};
      into([&](auto& r) FUSE_INLINE {
        about->accumulators[about->count++] = described(r, about->state_bytes);
        about->state_bytes += saved_bytes(r);
      });
    }
  }

  template <class Into>
  static FUSE_FN void save_all(Into into, char* saved) {
    into([&](auto& r) FUSE_INLINE {
      save(saved, r);
      saved += saved_bytes(r);
    });
  }

  // Undoes the last vector in the lanes that overlapped the one before it, or that were padding.
  template <class Into>
  FUSE_FN void drop_repeats(Into into, const char* before) const {
    into([&](auto& r) FUSE_INLINE {
      r = within<N>((grid.length & -N) - grid.last, grid.length - grid.last, r, restore(before, r));
      before += saved_bytes(r);
    });
  }

  template <class R>
  static FUSE_FN Accumulator described(const R&, i64 offset) {
    if constexpr (across) {
      return {offset, merge_states<R>, nullptr};
    } else {
      return {offset, merge_states<R>, fold_state<R>};
    }
  }

  template <bool TotalsOnly, class... Operands>
  FUSE_FN PassCursor<TotalsOnly> cursor(Uses<Operands...>) const {
    PassCursor<TotalsOnly> at;
    at.origin = origin, at.first = first, at.length = grid.length,
    at.stream = !across && grid.stream;
    at.kept = grid.kept, at.kept_step = grid.kept_step;
    auto copy = [&](int slot) FUSE_INLINE {
      at.pointer[slot] = target::untraceable(pointer[slot]), at.along[slot] = along[slot];
      at.step[slot] = grid.step[slot];
      at.ahead[slot] = grid.step[slot] * grid.ahead, at.drift[slot] = 0;
    };
    (copy(slot_of<Operands>), ...);
    return at;
  }

  template <bool TotalsOnly, class... Operands, class Body>
  FUSE_FN void sweep(Uses<Operands...> used, Body body) const {
    auto at = cursor<TotalsOnly>(used);
    if constexpr (across) {
      (at.share_out((Operands*)nullptr, grid.lines), ...);
      for (i64 left = grid.lines; left > 0; --left) {
        (at.prefetch((Operands*)nullptr), ...);
        body(at);
        (at.next_line((Operands*)nullptr), ...);
      }
    } else {
      for (; at.first < at.length; at.first += N) {
        (at.prefetch((Operands*)nullptr, true), ...);
        body(at);
      }
    }
  }
};

// A later row, run as a Scout runs a line: its first pass, with only the prefetches left.
struct ScoutRow : Row {
  static constexpr int lead = 8, longest = 512;

  using Row::Row;

  FUSE_FN bool partial() const { return true; }

  template <class... Operands, class Into, class Body>
  FUSE_FN void pass(Uses<Operands...> used, Into, Body body) const {
    auto at = cursor<true>(used);
    for (i64 next = 0; next < at.length; next += N) {
      at.first = next < grid.last ? next : grid.last;
      body(at);
    }
  }
};

}  // namespace cpu

template <class Args, class Body>
FUSE_NOINLINE void rows(const Args& args, const Grid& grid, Body body) {
  const Args a = args;
  const i64 count = cpu::across ? (grid.length + cpu::N - 1) / cpu::N : grid.lines;
  for (i64 index = 0; index < count; ++index) {
#if FUSE_SCOUTS
    using Later = cpu::ScoutRow;
    if (index + Later::lead < count && grid.length <= Later::longest && !grid.state) {
      Later later(grid, index + Later::lead);
      body(a, later);
    }
#endif
    cpu::Row row(grid, index);
    body(a, row);
  }
}

}  // namespace fuse
