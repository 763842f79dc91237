// Scatter-reduce on a GPU. backends/gpu/scatters.py picks the method and lists the launches.
#pragma once

#include "gpu/elementwise.h"
#include "gpu/fixed_sum.h"
#include "gpu/tally.h"

namespace fuse {

struct ScatterGrid {
  Grid grid;
  gpu::Size size;     // of the table
  gpu::Size entries;  // of the scratch memory
  gpu::Size copies_log, bits;
  gpu::Size identity[2];  // its low and its high 32 bits
};

namespace gpu {

enum class Scatter { atomic, fixed, hashed, ordered };
constexpr Scatter method = Scatter::FUSE_METHOD;
constexpr u32 slots = FUSE_SLOTS;

// Calls `f` with each number below `count`, on one of the grid's threads.
template <class F>
FUSE_FN void across_grid(Size count, F f) {
  const Size step = Size(target::grid_size()) * block;
  FUSE_NO_UNROLL
  for (Size i = Size(target::block_index()) * block + target::thread_index(); i < count;
       i += step) {
    f(i);
  }
}

// Runs the body on the whole space, with however many blocks there are, and calls
// `take(position, value)` for each element that is wanted.
template <class Body, class Take>
FUSE_FN void each_update(const Operands& memory, const Body& body, const Take& take) {
  auto into = [&](const auto& position, const auto& value, const auto& wanted) FUSE_INLINE {
    if (wanted[0]) take(Size(position[0]), value[0]);
  };
  auto on_element = [&](auto& at) FUSE_INLINE { body(at, into); };
  constexpr Size per_block = block * width * depth;
  const Size count = memory.grid.count, full = per_block > block ? count / per_block : 0;
  FUSE_NO_UNROLL
  for (Size number = target::block_index(); number < full; number += target::grid_size()) {
    run_whole<width, depth>(memory, number * per_block + target::thread_index() * width,
                            on_element);
  }
  across_grid(count - full * per_block, [&](Size i) FUSE_INLINE {
    run_whole<1, 1>(memory, full * per_block + i, on_element);
  });
}

template <class T>
FUSE_FN void clear_table(T* table, const ScatterGrid& space) {
  if (!space.grid.in_place) across_grid(space.size, [&](Size i) FUSE_INLINE { table[i] = T{}; });
}

template <class Combine, class T, class Body>
FUSE_FN void scatter_atomically(T* table, const ScatterGrid& space, const Operands& memory,
                                const Body& body) {
  if (space.grid.stage == Stage::clear) return clear_table(table, space);
  const Tally<Instruction::FUSE_INSTRUCTION, Combine, T, 1, slots, sizeof(T)> tally{
      table, 0, u32(space.copies_log)};
  tally.open(from_bits<T>(UInt<sizeof(T)>(space.identity[0] | u64(space.identity[1]) << 32)));
  each_update(memory, body, [&](Size position, T x) FUSE_INLINE { tally.take(position, {x}); });
  tally.close();
}

// The scratch memory of a `FixedSum` for each entry. There is an entry for each element of the
// table, or if it is `hashed`, for each that is met.
template <class T>
struct Entries {
  static constexpr bool hashed = method == Scatter::hashed;
  static constexpr int words = FixedSum<T>::words;

  Size count;
  i64* digits;
  Size* keys;  // one more than the position; zero while the entry is free
  u32* tops;

  static FUSE_FN Entries of(const ScatterGrid& space) {
    i64* digits = (i64*)space.grid.scratch;
    Size* keys = (Size*)(digits + u64(space.entries) * words);
    return {space.entries, digits, keys, (u32*)(keys + (hashed ? space.entries : 0))};
  }

  FUSE_FN i64& digit(Size entry, int word) const { return digits[u64(count) * word + entry]; }

  FUSE_FN void clear(Size entry) const {
    tops[entry] = 0;
    for (int word = 0; word < words; ++word) digit(entry, word) = 0;
    if (hashed) keys[entry] = 0;
  }

  // Runs of 32 positions stay together, so that a warp's accesses do. `count` is a power of two,
  // so an odd step reaches every entry, and at most half are taken.
  FUSE_FN Size find(Size position, bool is_new) const {
    if (!hashed) return position;
    u64 mixed = u64(position >> 5) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
    const Size step = Size(mixed >> 8) << 6 | 33, key = position + 1;
    for (Size entry = Size(mixed >> 32 | mixed << 32) + position;; entry += step) {
      Size* place = keys + (entry &= count - 1);
      const Size seen = is_new ? fuse::atomic_compare_exchange(place, 0, key) : *place;
      if (seen == key || seen == 0) return entry;
    }
  }
};

template <class T, class Body>
FUSE_FN void scatter_sums(T* table, const ScatterGrid& space, const Operands& memory,
                          const Body& body) {
  using Sum = FixedSum<T>;
  constexpr int bytes = 8 * Sum::words;
  const auto entries = Entries<T>::of(space);
  const Stage stage = space.grid.stage;
  const int bits = int(space.bits);
  if (stage == Stage::clear) {
    across_grid(entries.count, [&](Size entry) FUSE_INLINE { entries.clear(entry); });
    if (entries.hashed) clear_table(table, space);
  } else if (stage == Stage::measure) {
    const Tally<Instruction::max, void, u32, 1, slots, bytes> tops{entries.tops, 0, 0};
    tops.open(0);
    each_update(memory, body, [&](Size position, T x) FUSE_INLINE {
      tops.take(entries.find(position, true), {Sum::rank(x)});
    });
    tops.close();
  } else if (stage == Stage::whole) {
    const Tally<Instruction::add, void, i64, Sum::words, slots, bytes> digits{
        entries.digits, entries.count, u32(space.copies_log)};
    digits.open(0);
    each_update(memory, body, [&](Size position, T x) FUSE_INLINE {
      const Size entry = entries.find(position, false);
      i64 words[Sum::words];
      Sum{entries.tops[entry], bits}.split(x, words);
      digits.take(entry, words);
    });
    digits.close();
  } else {
    const bool is_set = entries.hashed || space.grid.in_place;
    across_grid(entries.count, [&](Size entry) FUSE_INLINE {
      const u32 top = entries.tops[entry];
      if (!top) {
        if (!is_set) table[entry] = 0;
        return;
      }
      i64 words[Sum::words];
      for (int word = 0; word < Sum::words; ++word) words[word] = entries.digit(entry, word);
      T* place = table + (entries.hashed ? entries.keys[entry] - 1 : entry);
      *place = T(Sum{top, bits}.join(words) + (is_set ? f64(*place) : 0.0));
    });
  }
}

// Equal positions are adjacent. The thread that has the first of a run takes all of it, in order.
template <class Combine, class T, class Body>
FUSE_FN void scatter_in_order(T* table, const Operands& memory, const Body& body) {
  const Size count = memory.grid.count;
  across_grid(count, [&](Size first) FUSE_INLINE {
    auto visit = [&](Size i, const auto& into) FUSE_INLINE {
      run_whole<1, 1>(memory, i, [&](auto& at) FUSE_INLINE { body(at, into); });
    };
    auto position_of = [&](Size i) FUSE_INLINE {
      i64 found;
      visit(i, [&](const auto& at, const auto&, const auto&) FUSE_INLINE { found = at[0]; });
      return found;
    };
    const i64 position = position_of(first);
    if (first && position_of(first - 1) == position) return;
    T total = load<1>(table + position)[0];
    Size i = first;
    do {
      visit(i, [&](const auto&, const auto& value, const auto& wanted) FUSE_INLINE {
        if (wanted[0]) total = combined<Combine>(total, value[0]);
      });
    } while (++i < count && position_of(i) == position);
    table[position] = total;
  });
}

}  // namespace gpu

template <class Combine, class Args, class T, class Body>
FUSE_FN void scatter_reduce(const Table<T>& table, const Args& args, const ScatterGrid& space,
                            Body body) {
  const auto memory = gpu::Operands::of(args, space.grid);
  auto bound = [&](auto& at, const auto& into) FUSE_INLINE { body(args, at, into); };
  if constexpr (gpu::method == gpu::Scatter::atomic) {
    gpu::scatter_atomically<Combine>(table.data, space, memory, bound);
  } else if constexpr (gpu::method == gpu::Scatter::ordered) {
    gpu::scatter_in_order<Combine>(table.data, memory, bound);
  } else {
    gpu::scatter_sums(table.data, space, memory, bound);
  }
}

}  // namespace fuse
