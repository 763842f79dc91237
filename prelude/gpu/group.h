// Reduce and scan over a group: the threads of a block that share a row. Its size is any power of
// two, so one kernel serves a thread, part of a warp, a warp or a block for each row.
// Every thread of the block must make each call.
#pragma once

#include "values/reducers.h"
#include "gpu/access.h"

namespace fuse::gpu {

constexpr u32 warp = target::warp_size;

// An accumulator as another lane of the warp holds it.
template <class R>
FUSE_FN R shuffled(const R& accumulator, u32 lane) {
  auto move = [&](const auto& field, const auto&) FUSE_INLINE {
    using T = decltype(field[0]);
    auto bits = to_raw<UInt<sizeof(T)>>(field);
    u64 moved = target::shuffle(u32(bits), lane);
    if constexpr (sizeof(T) == 8) moved |= u64(target::shuffle(u32(bits >> 32), lane)) << 32;
    return from_raw<T>(UInt<sizeof(T)>(moved));
  };
  return R::zip(move, accumulator, accumulator);
}

// Room for an accumulator of up to `Bytes`, which has no constructor to run.
template <int Bytes>
struct Room {
  alignas(8) char bytes[Bytes];

  template <class R>
  FUSE_FN R& as() {
    static_assert(sizeof(R) <= Bytes);
    return *(R*)bytes;
  }
};

// Along rows, a group's members are adjacent threads. Across rows, adjacent threads have adjacent
// rows, and each group spans the block.
struct Group {
  static constexpr bool across = layout == Layout::across;

  u32 size;
  u32 member;   // this thread's place in its group
  u32 number;   // the group's place in its block
  u32 spacing;  // threads from one member to the next
  u32 span;     // size * spacing

  static FUSE_FN Group of(u32 size_log) {
    u32 thread = target::thread_index(), size = 1u << size_log, groups = block >> size_log;
    if (across) return {size, (thread << size_log) / block, thread & (groups - 1), groups, block};
    return {size, thread & (size - 1), thread >> size_log, 1, size};
  }

  // Shared memory for the members in one warp, named by the first of them.
  template <class R>
  static FUSE_FN R& mailbox(u32 thread) {
    return room<(sizeof(R) + 7) / 8 * 8>(across ? thread : thread / warp).template as<R>();
  }

  template <int Bytes>
  static FUSE_FN Room<Bytes>& room(u32 index) {
    FUSE_SHARED Room<Bytes> rooms[across ? block : block / warp];
    return rooms[index];
  }

  // Threads from the group's first member in one warp to its first in the next.
  FUSE_FN u32 hop() const { return spacing > warp ? spacing : warp; }

  FUSE_FN u32 leader() const { return target::thread_index() & ~(span - spacing); }

  // The merge of every member's accumulator, with the same bits in each.
  template <class R>
  FUSE_FN R reduce(R mine) const {
    if (size == 1) return mine;
    u32 thread = target::thread_index();
    FUSE_NO_UNROLL
    for (u32 distance = spacing; distance < least(span, warp); distance *= 2) {
      mine.merge(shuffled(mine, (thread ^ distance) % warp));
    }
    if (span <= warp) return shuffled(mine, leader() % warp);

    if ((thread & (hop() - spacing)) == 0) mailbox<R>(thread) = mine;
    target::barrier();
    R total = mailbox<R>(leader());
    FUSE_NO_UNROLL
    for (u32 other = hop(); other < span; other += hop()) total.merge(mailbox<R>(leader() + other));
    target::barrier();
    return total;
  }

  // The merge of `carry` and the accumulators of earlier members. `carry` then takes them all.
  template <class R>
  FUSE_FN R scan(R mine, R& carry) const {
    u32 thread = target::thread_index(), reach = least(span, warp), place = thread & (reach - 1);
    FUSE_NO_UNROLL
    for (u32 distance = spacing; distance < reach; distance *= 2) {
      R earlier = shuffled(mine, (thread - distance) % warp);
      earlier.merge(mine);
      if (place >= distance) mine = earlier;
    }
    R in_warp = shuffled(mine, (thread - spacing) % warp), before = carry;
    if (span <= warp) {
      carry.merge(shuffled(mine, (thread | (span - spacing)) % warp));
    } else {
      u32 first = thread & ~(hop() - spacing);
      if (thread == first + hop() - spacing) mailbox<R>(first) = mine;
      target::barrier();
      FUSE_NO_UNROLL
      for (u32 other = leader(); other < leader() + span; other += hop()) {
        if (other == first) before = carry;
        carry.merge(mailbox<R>(other));
      }
      target::barrier();
    }
    if (place >= spacing) before.merge(in_warp);
    return before;
  }
};

}  // namespace fuse::gpu
