// The primitives on the CPU. The blueprint is FUSE_LANES, FUSE_OPERANDS, FUSE_ACROSS (lanes lie
// across rows), FUSE_UNIFORM (a bit for each operand that is the same in every lane), FUSE_KEEPS
// (a pass leaves its costly values for later ones), FUSE_SHORT (lines are a few vectors long) and
// FUSE_SCOUTS (the body is also run on later lines, to prefetch what it gathers).
#pragma once

#include "values.h"
#include "cpu/grid.h"

namespace fuse {
namespace cpu {

constexpr int N = FUSE_LANES;

template <int Slot>
constexpr bool is_uniform = u64(FUSE_UNIFORM) >> Slot & 1;

template <class Operand>
constexpr int slot_of = 0;
template <template <class, int> class Operand, class T, int Slot>
constexpr int slot_of<Operand<T, Slot>> = Slot;
template <int Slot>
constexpr int slot_of<Index<Slot>> = Slot;

template <class V, int... I>
FUSE_FN void stream_parts(char* pointer, const V& x, Indices<I...>) {
  (target::stream(pointer + I * sizeof(x.part[0]), x.part[I]), ...);
}

template <class T, class V>
FUSE_FN void write(T* pointer, const V& x, bool stream) {
  if constexpr (is_bool<T>) {
    write((u8*)pointer, cast<u8>(x), stream);
  } else if constexpr (is_complex<T>) {
    T values[N];
    store(values, x);
    using Real = decltype(T::re);
    write((Real*)pointer, load<N>((const Real*)values), stream);
    write((Real*)pointer + N, load<N>((const Real*)values + N), stream);
  } else if (stream) {
    stream_parts((char*)pointer, x, Count<V::parts>{});
  } else {
    store(pointer, x);
  }
}

// Starts to load the vector that lies `distance` bytes on, which need not exist.
template <class T>
FUSE_FN void fetch(const T* pointer, i64 distance) {
  _Pragma("GCC unroll 16") for (unsigned byte = 0; byte < N * sizeof(T); byte += 64) {
    __builtin_prefetch((const void*)(u64(pointer) + distance + byte));
  }
}

// A compiler would hold this many pointers in SIMD registers, or work out every address ahead of
// its load and then save it. Reading each where it is used is quicker.
constexpr bool is_crowded = !FUSE_ACCUMULATORS && FUSE_OPERANDS >= many_operands;
template <class T>
using PerOperand = Choose<is_crowded, volatile T, T>[FUSE_OPERANDS + 1];

// Lanes `first` onwards of one line of a tile.
struct Cursor {
  static constexpr int lanes = N;

  PerOperand<char*> pointer;
  PerOperand<i64> along;
  i64 ahead[FUSE_OPERANDS + 1];  // bytes from an input's lanes to what is prefetched for it
  const i64* origin;
  i64 first;
  bool stream;

  template <class T>
  FUSE_FN Vec<T, N> splat(T x) const {
    return fuse::splat<N>(x);
  }

  template <class T, int Slot>
  FUSE_FN Vec<T, N> load(const In<T, Slot>&) const {
    if constexpr (is_uniform<Slot>) {
      return splat(fuse::load<1>((const T*)pointer[Slot])[0]);
    } else {
      constexpr bool is_long_line = !FUSE_ACCUMULATORS && !FUSE_SHORT;
      constexpr bool may_repeat = FUSE_ACROSS || is_long_line;
      const T* lanes = (const T*)pointer[Slot] + (may_repeat ? first & along[Slot] : first);
      if constexpr (is_long_line && !is_crowded) fetch(lanes, ahead[Slot]);
      return fuse::load<N>(lanes);
    }
  }

  // The runtime writes an index's values out, like any operand that is not contiguous.
  template <int Slot>
  FUSE_FN Vec<i64, N> load(const Index<Slot>&) const {
    return load(In<i64, Slot>{}) + origin[Slot];
  }

  template <class T, int Slot, class V>
  FUSE_FN void store(const Out<T, Slot>&, const V& x) const {
    write((T*)pointer[Slot] + first, x, stream);
  }

  FUSE_FN void step_down(const Grid& grid) {
    _Pragma("GCC unroll 64") for (int slot = 0; slot < FUSE_OPERANDS; ++slot) {
      pointer[slot] = pointer[slot] + grid.step[slot];
    }
  }

  FUSE_FN void move_to(const Grid& grid, i64 line) {
    origin = grid.origin;
    _Pragma("GCC unroll 64") for (int slot = 0; slot < FUSE_OPERANDS; ++slot) {
      pointer[slot] = grid.pointer[slot] + line * grid.step[slot];
      ahead[slot] = grid.fetch[slot], along[slot] = grid.along[slot];
    }
  }
};

// `at` in an elementwise kernel. A line's last vector may overlap the one before it. If an output
// is also an input, that one's results are held back until the last has read the old values.
struct LineCursor : Cursor {
  using Room = char[N * sizeof(c128)];

  i64 held;  // where that vector starts, or -1
  bool releases;
  Room* room;

  FUSE_FN void fetch_leaders(const Grid& grid, i64 line) const {
    for (const Leader* it = grid.leaders; it < grid.leaders + grid.leader_count; ++it) {
      const u64 start = it->address + line * it->step + first * it->size;
      for (i64 byte = 0; byte < N * it->size; byte += 64) __builtin_prefetch((char*)start + byte);
    }
  }

  template <class T, int Slot, class V>
  FUSE_FN void store(const Out<T, Slot>&, const V& x) const {
    T* const line = (T*)pointer[Slot];
    write(first == held ? (T*)room[Slot] : line + first, x, stream);
    if (releases) __builtin_memcpy(line + held, room[Slot], N * sizeof(T));
  }
};

// Runs a body some lines ahead and stores nothing. The compiler keeps only the prefetches of its
// gathers, so the rows that an index picks are on their way before they are needed.
struct Scout : Cursor {
  static constexpr int lead = 32;

  template <class Operand, class V>
  FUSE_FN void store(const Operand&, const V&) const {}
};

}  // namespace cpu

// Not inlined, or the compiler would optimise one more copy of the body.
template <class Args, class Body>
FUSE_NOINLINE void elementwise(const Args& args, const Grid& grid, Body body) {
  const Args a = args;  // a copy, which stores cannot be suspected of changing
  const i64 length = grid.length, last = grid.last;
  const bool stream = grid.stream, has_leaders = !FUSE_SHORT && grid.leader_count;
  alignas(64) cpu::LineCursor::Room room[FUSE_OPERANDS + 1];
  cpu::LineCursor at;
  at.room = room;
  at.held = grid.updates && last % cpu::N ? last & -cpu::N : -1;
  const i64 released = at.held < 0 ? -1 : last;
  at.move_to(grid, 0);
  cpu::Scout scout;
  if constexpr (FUSE_SCOUTS) scout.move_to(grid, cpu::Scout::lead);
  for (i64 line = 0; line < grid.lines; ++line, at.step_down(grid)) {
    // Vectors start where the outputs are aligned. Those that stick out are pushed into the line.
    const i64 skew = FUSE_SHORT ? 0 : (grid.skew + line * grid.skew_step) & (cpu::N - 1);
    // Their neighbours do not stream, because mixing the two kinds of store in a cache line is
    // slow.
    const i64 low = skew ? cpu::N : 0, high = (last + skew) % cpu::N ? last - cpu::N : last;
    const u64 streamed = stream && high >= low ? high - low + 1 : 0;
    for (i64 first = -skew; first < length; first += cpu::N) {
      at.first = !FUSE_SHORT && first < 0 ? 0 : first < last ? first : last;
      at.stream = FUSE_SHORT ? stream : u64(first - low) < streamed;
      at.releases = at.first == released;
      if (has_leaders) at.fetch_leaders(grid, line);
      if constexpr (FUSE_SCOUTS) {
        scout.first = at.first;
        if (line + cpu::Scout::lead < grid.lines) body(a, scout);
      }
      // Many scalars, if lifted out of the loop, would push the body's values out of the registers.
      body(sizeof(Args) > 8 * FUSE_OPERANDS + 160 ? *target::untraceable(&args) : a, at);
    }
    if constexpr (FUSE_SCOUTS) scout.step_down(grid);
  }
}

}  // namespace fuse
