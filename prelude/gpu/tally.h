// Totals that many threads add to at once, by an operation whose order does not matter.
#pragma once

#include "gpu/atomic.h"
#include "gpu/grid.h"
#include "values/combine.h"

namespace fuse::gpu {

// The instruction that does an operation. One that has none swaps its result in.
enum class Instruction { add, max, min, bit_and, bit_or, bit_xor, swap };

template <Instruction Kind, class Combine, class T>
FUSE_FN void combine_atomically(T* place, T x) {
  if constexpr (Kind == Instruction::add) {
    fuse::atomic_add(place, x);
  } else if constexpr (Kind == Instruction::max) {
    fuse::atomic_max(place, x);
  } else if constexpr (Kind == Instruction::min) {
    fuse::atomic_min(place, x);
  } else if constexpr (Kind == Instruction::bit_and) {
    fuse::atomic_and(place, x);
  } else if constexpr (Kind == Instruction::bit_or) {
    fuse::atomic_or(place, x);
  } else if constexpr (Kind == Instruction::bit_xor) {
    fuse::atomic_xor(place, x);
  } else {
    // Zeros of both signs tie, as do NaNs. Their bits then decide, and not which came first.
    fuse::atomic_update(place, [x](T old) FUSE_INLINE {
      using Bits = UInt<sizeof(T)>;
      return from_bits<T>(least(__builtin_bit_cast(Bits, combined<Combine>(old, x)),
                                __builtin_bit_cast(Bits, combined<Combine>(x, old))));
    });
  }
}

// A block's own totals, in shared memory, for the positions that it meets first. Each slot is
// claimed by one position for good. Others that map to it go straight to global memory. So a small
// table is held whole, and of a large one the positions that threads would most contend for.
template <u32 Slots, int Bytes>
struct Cache {
  static constexpr u32 unclaimed = ~0u;

  static FUSE_FN u32* owners() {
    FUSE_SHARED u32 words[Slots];
    return words;
  }

  static FUSE_FN void* totals() {
    FUSE_SHARED u64 words[Slots * Bytes / 8];
    return words;
  }
};

template <int Bytes>
struct Cache<0, Bytes> {};

// `Parts` tables of T, `pitch` elements apart, behind a `Cache` of `Slots`, which may be none.
// Every thread of a block must call `open` and `close`.
template <Instruction Kind, class Combine, class T, int Parts, u32 Slots, int Bytes>
struct Tally {
  using Shared = Cache<Slots, Bytes>;

  T* data;
  Size pitch;
  u32 copies_log;  // a position has several slots, so that a warp's lanes collide less

  FUSE_FN void open(T identity) const {
    if constexpr (Slots != 0) {
      for (u32 slot = target::thread_index(); slot < Slots; slot += block) {
        Shared::owners()[slot] = Shared::unclaimed;
        for (int part = 0; part < Parts; ++part) *total(slot, part) = identity;
      }
      target::barrier();
    }
  }

  FUSE_FN void take(Size position, const T (&x)[Parts]) const {
    if constexpr (Slots != 0) {
      const u32 copy = target::thread_index() & ((1u << copies_log) - 1);
      const u32 slot = ((u32(position) << copies_log) + copy) % Slots;
      if (position < Shared::unclaimed && claim(slot, u32(position))) {
        for (int part = 0; part < Parts; ++part) take_shared(total(slot, part), x[part]);
        return;
      }
    }
    for (int part = 0; part < Parts; ++part) take_global(position, part, x[part]);
  }

  FUSE_FN void close() const {
    if constexpr (Slots != 0) {
      target::barrier();
      for (u32 slot = target::thread_index(); slot < Slots; slot += block) {
        const u32 position = Shared::owners()[slot];
        if (position == Shared::unclaimed) continue;
        for (int part = 0; part < Parts; ++part) take_global(position, part, *total(slot, part));
      }
    }
  }

 private:
  static constexpr bool adds_integers = Kind == Instruction::add && is_integer<T>;

  static FUSE_FN T* total(u32 slot, int part) { return (T*)Shared::totals() + part * Slots + slot; }

  static FUSE_FN bool claim(u32 slot, u32 position) {
    u32* owner = Shared::owners() + slot;
    u32 seen = target::atomic_load(owner);
    if (seen == Shared::unclaimed) seen = fuse::atomic_compare_exchange(owner, seen, position);
    return seen == position || seen == Shared::unclaimed;
  }

  FUSE_FN void take_global(Size position, int part, T x) const {
    if (adds_integers && x == 0) return;
    combine_atomically<Kind, Combine>(data + u64(pitch) * part + position, x);
  }

  static FUSE_FN void take_shared(T* place, T x) {
    if constexpr (adds_integers && sizeof(T) == 8) {
      // NVIDIA's shared memory adds 32 bits with one instruction, and 64 only in a loop.
      const u32 low = u32(x), carry = fuse::atomic_add((u32*)place, low) + low < low;
      if (const u32 high = u32(u64(x) >> 32) + carry) fuse::atomic_add((u32*)place + 1, high);
    } else if constexpr (Kind == Instruction::max || Kind == Instruction::min) {
      // An extreme soon stops changing, and reads of one address do not collide.
      const T seen = target::atomic_load(place);
      if (Kind == Instruction::max ? x > seen : x < seen) {
        combine_atomically<Kind, Combine>(place, x);
      }
    } else {
      combine_atomically<Kind, Combine>(place, x);
    }
  }
};

}  // namespace fuse::gpu
