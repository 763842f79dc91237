// A launch of several kernels, each on its own box of the same arrays.
//
// Run in turn, a thin box such as a grid's edge column has one thread fetch a cache line for each
// element. So a thread takes a *slab* of all the boxes instead, and finds the edges in its cache:
//
//     +-+-----------+-+
//     |0|     0     |0|
//     |1|     1     |1|
//     +-+-----------+-+
#pragma once

#include <string.h>

#include "cpu/launch.h"
#include "cpu/walker.h"

inline void* operator new(size_t, fuse::cpu::Launch* place) { return place; }

namespace fuse::cpu {

struct Place {
  i64 base;  // which of the arguments to count from; if negative, from their own address
  u64 offset;
};

// As packed by backends/cpu/parts.py. Its places follow, and then its plan.
struct Part {
  i64 place_count, scalars_at, scalar_bytes, plan_bytes;
  i64 pieces, grain;  // among the slabs: how many it is cut into, at multiples of what

  const Place* places() const { return (const Place*)(this + 1); }
  const Plan& plan() const { return *(const Plan*)(places() + place_count); }
  const Part* next() const { return (const Part*)((const char*)&plan() + plan_bytes); }
  i64 argument_words() const { return place_count + ceil_div(scalar_bytes, 8); }

  // Its own arguments, from those of the launch.
  void fill(u64* own, const u64* args) const {
    for (i64 i = 0; i < place_count; ++i) {
      const Place& place = places()[i];
      own[i] = (place.base < 0 ? u64(args) : args[place.base]) + place.offset;
    }
    memcpy(own + place_count, (const char*)args + scalars_at, scalar_bytes);
  }

  // Where slab `index` of `count` starts, along a direction of this `extent`.
  i64 start_of(i64 index, i64 count, i64 extent) const {
    const i64 piece = index * pieces / count;
    return piece == pieces ? extent : extent / grain * piece / pieces * grain;
  }
};

// The start of a script. Its parts follow.
struct Parts {
  i64 count;
  i64 slabs;  // zero if the parts run in turn
  i64 nanoseconds, threads;

  const Part* first() const { return (const Part*)(this + 1); }
};

// Only for elementwise kernels that are soon done, since nothing listens for Ctrl-C.
struct Slabs : Job {
  const Parts& parts;
  Buffer memory;
  Launch* launches = nullptr;

  Slabs(const Parts& all, const u64* args) : Job{}, parts(all) {
    i64 words = 0;
    const Part* part = parts.first();
    for (i64 i = 0; i < parts.count; ++i, part = part->next()) words += part->argument_words();
    if (!memory.reserve(parts.count * sizeof(Launch) + 8 * words)) return;
    launches = (Launch*)memory.data;
    u64* own = (u64*)(launches + parts.count);
    part = parts.first();
    for (i64 i = 0; i < parts.count; ++i, own += part->argument_words(), part = part->next()) {
      part->fill(own, args);
      new (launches + i) Launch(part->plan(), own);
    }
    items = parts.slabs, is_brief = parts.nanoseconds < brief_nanoseconds;
    waiting = [](Job&) {};
  }

  void run_slab(i64 index, int thread) {
    const Part* part = parts.first();
    for (i64 i = 0; i < parts.count; ++i, part = part->next()) {
      Range lanes{0, part->plan().lanes.extent}, lines{0, part->plan().lines.extent};
      Range& slowest = lines.count > 1 ? lines : lanes;
      const i64 first = part->start_of(index, items, slowest.count);
      slowest = {first, part->start_of(index + 1, items, slowest.count) - first};
      if (slowest.count) Walker(launches[i], thread).run_box(lanes, lines);
    }
  }

  Outcome outcome() const {
    for (i64 i = 0; i < parts.count; ++i) {
      if (!launches[i].is_going()) return launches[i].outcome.get();
    }
    return success;
  }
};

}  // namespace fuse::cpu
