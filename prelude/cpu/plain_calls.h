// How the plain kernel calls the ready-made loops. docs/cpu.md explains the plain path.
#pragma once

#include "values/types.h"

namespace fuse::plain {

// A loop takes this many lanes at a time, and a reducer half as many. No compiled kernel has fewer
// lanes than a reducer, so its accumulator is a whole number of the reducer's, called blocks.
constexpr int loop_lanes = FUSE_VECTOR_BYTES / 4, block_lanes = FUSE_VECTOR_BYTES / 8;

// Where a value lies, for the few lines that are being worked on.
struct Span {
  char* data;
  i64 step;   // bytes from one line to the next
  i64 along;  // all ones; zero if the first `loop_lanes` serve the whole line

  FUSE_FN char* at(i64 line, i64 byte) const { return data + line * step + (byte & along); }
};

// `length` is a multiple of `loop_lanes`. Arguments that the functor does not take are not read.
using Loop = void (*)(const Span& out, const Span& x, const Span& y, const Span& z, i64 length,
                      i64 lines);

// One reducer on one type. `state` is the blocks of an accumulator of `lanes` lanes.
struct Reducer {
  void (*start)(char* state, i64 lanes);
  // Lanes `low` up to `high` take one element from each line.
  void (*add)(char* state, i64 low, i64 high, const Span& x, const Span& position, i64 lines);
  void (*merge)(char* state, const char* later, i64 lanes);
  void (*fold)(char* state, i64 lanes);
  void (*result)(const char* state, i64 lanes, char* out);
};

// Writes running results. Each lane is a row, or else the lines are the vectors of one row.
using Scan = void (*)(char* state, i64 lanes, bool across, const Span& out, const Span& x,
                      i64 lines);

}  // namespace fuse::plain
