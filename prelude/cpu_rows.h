// Reductions and scans on the CPU. With lanes along rows, a line of the tile is a row. With lanes
// across rows, a line holds one element of each row.
#pragma once

namespace fuse {
namespace cpu {

constexpr bool across = FUSE_ACROSS;

// Lane i of the result is lane i + Shift of `x` followed by `y`.
template <int Shift, int Part, class V, int... I>
FUSE_FN typename V::Part slid_part(const V& x, const V& y, Indices<I...>) {
  constexpr int low = Part + Shift / V::width, high = low + 1;
  return __builtin_shufflevector((low < V::parts ? x : y).part[low % V::parts],
                                 (high < V::parts ? x : y).part[high % V::parts],
                                 (I + Shift % V::width)...);
}

template <int Shift, class V, int... Part>
FUSE_FN V slid_parts(const V& x, const V& y, Indices<Part...>) {
  return {{slid_part<Shift, Part>(x, y, Count<V::width>{})...}};
}

template <int Shift, class R>
FUSE_FN R slid(const R& x, const R& y) {
  auto slide = [](const auto& a, const auto& b) FUSE_INLINE {
    return slid_parts<Shift>(a, b, Count<sizeof(a.part) / sizeof(a.part[0])>{});
  };
  return R::zip(slide, x, y);
}

template <int Lane, class R>
FUSE_FN R spread(const R& r) {
  return R::zip([](const auto& a, const auto&) FUSE_INLINE { return splat<N>(a[Lane]); }, r, r);
}

// Lanes `low` up to `high` of `x`, and the others of `y`.
template <class R>
FUSE_FN R within(int low, int high, const R& x, const R& y) {
  auto select = [&](const auto& a, const auto& b) FUSE_INLINE {
    auto lane = iota<Int<sizeof(a[0])>, N>();
    return where((lane >= low) & (lane < high), a, b);
  };
  return R::zip(select, x, y);
}

template <int Shift, class R>
FUSE_FN void fold_lanes(R& r) {
  r.merge(slid<Shift>(r, r));
  if constexpr (Shift > 1) fold_lanes<Shift / 2>(r);
}

template <int Shift, class R>
FUSE_FN void scan_lanes(R& r) {
  R earlier = slid<N - Shift>(R{}, r);
  earlier.merge(r);
  r = earlier;
  if constexpr (2 * Shift < N) scan_lanes<2 * Shift>(r);
}

template <class R>
FUSE_FN R restore(const char* state) {
  return *(const R*)state;
}

template <class R>
FUSE_FN void save(char* state, const R& r) {
  *(R*)state = r;
}

template <class R>
FUSE_NOINLINE void fold_state(char* state) {
  R r = restore<R>(state);
  fold_lanes<N / 2>(r);
  save(state, spread<0>(r));
}

template <class R>
void merge_states(char* state, const char* later) {
  ((R*)state)->merge(restore<R>(later));
}

template <class R>
constexpr int saved_bytes(const R&) {
  return (sizeof(R) + 63) / 64 * 64;
}

// `at` in a pass. With `TotalsOnly`, the compiler drops all but a scan's input.
template <bool TotalsOnly>
struct PassCursor : Cursor {
  i64 length;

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
      if (first + N > length) own = within(0, length - first, own, R{});
      scan_lanes<1>(own);
      r.merge(own);
      auto running = r.result();
      r = spread<N - 1>(r);
      return running;
    }
  }

  template <class Operand, class V>
  FUSE_FN void store(const Operand& out, const V& x) const {
    if constexpr (!TotalsOnly) Cursor::store(out, x);
  }
};

// Asks for the operand's lanes in a later line.
template <class T, int Slot>
FUSE_FN void prefetch(const In<T, Slot>*, const Cursor& at, const i64* distance) {
  if constexpr (!is_uniform<Slot>) {
    u64 address = u64(at.pointer[Slot]) + at.first * sizeof(T) + distance[Slot];
    _Pragma("GCC unroll 16") for (unsigned byte = 0; byte < N * sizeof(T); byte += 64) {
      __builtin_prefetch((const void*)(address + byte), 0, 2);
    }
  }
}
FUSE_FN void prefetch(const void*, const Cursor&, const i64*) {}

// One row, or one for each lane.
struct Row : Cursor {
  const Grid& grid;
  char* state;
  int passes = 0;
  i64 state_bytes = 0;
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
    if (stopped) return;
    if constexpr (across) {
      Cursor::store(out, x);
    } else {
      *(T*)pointer[Slot] = x[0];
    }
  }

  template <class... Operands, class Into, class Body>
  FUSE_FN void pass(Uses<Operands...> used, Into into, Body body) {
    run(used, into, [&]() FUSE_INLINE {
      if constexpr (across) {
        sweep<false>(used, body);
      } else {
        sweep_and_mask(used, into, body);
        if (!state) into([](auto& r) FUSE_INLINE { fold(r); });
      }
    });
    // Seeing that all lanes are equal, the compiler computes per-row values once.
    if constexpr (!across) into([](auto& r) FUSE_INLINE { r = spread<0>(r); });
  }

  template <class... Operands, class Into, class Body>
  FUSE_FN void scan(Uses<Operands...> used, Into into, Body body) {
    run(used, into, [&]() FUSE_INLINE {
      if (grid.totals_only) {
        sweep<true>(used, body);
      } else {
        sweep<false>(used, body);
      }
    });
  }

 private:
  template <class R>
  static FUSE_FN void fold(R& r) {
    R copy = r;  // so that `r` can live in registers
    fold_state<R>((char*)&copy);
    r = copy;
  }

  // Calls `work` if this pass is due, between restoring and saving its accumulators.
  template <class... Operands, class Into, class Work>
  FUSE_FN void run(Uses<Operands...>, Into into, Work work) {
    const int pass = passes++;
    const i64 base = state_bytes;
    into([&](auto& r) FUSE_INLINE { state_bytes += saved_bytes(r); });
    auto each_saved = [&](auto visit) FUSE_INLINE {
      i64 offset = base;
      into([&](auto& r) FUSE_INLINE {
        visit(r, offset);
        offset += saved_bytes(r);
      });
    };
    if (stopped) return;
    const bool finished = state && pass < grid.pass;
    if (finished || (state && !grid.describe)) {
      each_saved([&](auto& r, i64 offset) FUSE_INLINE { load_state(r, offset); });
    }
    if (finished) return;
    work();
    if (!state) return;
    stopped = true;
    each_saved([&](auto& r, i64 offset) FUSE_INLINE { save(state + offset, r); });
    if (Pass* about = grid.describe) {
      *about = {true, (0ull | ... | (1ull << slot_of<Operands>)), state_bytes, 0,
                about->accumulators};
      each_saved([&](auto& r, i64 offset)
                     FUSE_INLINE { about->accumulators[about->count++] = described(r, offset); });
    }
  }

  template <class R>
  FUSE_FN void load_state(R& r, i64 offset) const {
    r = restore<R>(state + offset);
  }

  template <class R>
  static FUSE_FN Accumulator described(const R&, i64 offset) {
    if constexpr (across) {
      return {offset, merge_states<R>, nullptr};
    } else {
      return {offset, merge_states<R>, fold_state<R>};
    }
  }

  template <bool TotalsOnly>
  FUSE_FN PassCursor<TotalsOnly> cursor() const {
    PassCursor<TotalsOnly> at{*this, grid.length};
    at.stream = !across && grid.stream;
    return at;
  }

  template <bool TotalsOnly, class... Operands, class Body>
  FUSE_FN void sweep(Uses<Operands...>, Body body) const {
    auto at = cursor<TotalsOnly>();
    if constexpr (across) {
      i64 step[FUSE_OPERANDS + 1], distance[FUSE_OPERANDS + 1];
      ((step[slot_of<Operands>] = grid.step[slot_of<Operands>]), ...);
      ((distance[slot_of<Operands>] = step[slot_of<Operands>] * grid.ahead), ...);
      for (i64 left = grid.lines; left > 0; --left) {
        (prefetch((Operands*)nullptr, at, distance), ...);
        body(at);
        ((at.pointer[slot_of<Operands>] += step[slot_of<Operands>]), ...);
      }
    } else {
      for (; at.first < at.length; at.first += N) body(at);
    }
  }

  // Whole vectors, and then the same loop once more for a ragged end, of which only the new lanes
  // count. The body is instantiated once, which keeps compiles short.
  template <class... Operands, class Into, class Body>
  FUSE_FN void sweep_and_mask(Uses<Operands...>, Into into, Body body) const {
    auto at = cursor<false>();
    const i64 whole = at.length & -N;
    // Later passes find their row in the cache, which leaves time to fetch the next one.
    const bool fetches = passes == 2;
    i64 distance[FUSE_OPERANDS + 1];
    ((distance[slot_of<Operands>] = grid.step[slot_of<Operands>] * grid.ahead), ...);
    alignas(64) char before[FUSE_ACCUMULATORS * (32 * N + 64) + 1];
    auto each_before = [&](auto visit) FUSE_INLINE {
      char* saved = before;
      into([&](auto& r) FUSE_INLINE {
        visit(r, saved);
        saved += saved_bytes(r);
      });
    };
    for (i64 end = whole;; end = at.length) {
      for (; at.first < end; at.first += N) {
        if (fetches) (prefetch((Operands*)nullptr, at, distance), ...);
        body(at);
      }
      if (end == at.length) break;
      each_before([](auto& r, char* saved) FUSE_INLINE { save(saved, r); });
      at.first = grid.last;
    }
    if (whole == at.length) return;
    each_before([&](auto& r, char* saved)
                    FUSE_INLINE { keep_new(r, saved, whole - grid.last, at.length - grid.last); });
  }

  template <class R>
  static FUSE_FN void keep_new(R& r, const char* before, int low, int high) {
    r = within(low, high, r, restore<R>(before));
  }
};

}  // namespace cpu

template <class Args, class Body>
FUSE_FN void rows(const Args& args, const Grid& grid, Body body) {
  const Args a = args;
  const i64 count = cpu::across ? (grid.length + cpu::N - 1) / cpu::N : grid.lines;
  for (i64 index = 0; index < count; ++index) {
    cpu::Row row(grid, index);
    body(a, row);
  }
}

}  // namespace fuse
