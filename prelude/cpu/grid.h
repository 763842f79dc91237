// What the CPU's runtime hands to a kernel: one tile, in which every operand is contiguous along
// the lanes. docs/cpu.md explains the scheme.
#pragma once

#include "values/types.h"

namespace fuse {

constexpr int max_operands = 64;
// How many bytes ahead to fetch. The processor's own prefetcher stops at the end of each page.
constexpr i64 lookahead = 4096;
// From here an elementwise kernel prefetches only for its leaders.
constexpr int many_operands = 8;

// How the runtime combines saved accumulators, whose types only the kernel knows.
struct Accumulator {
  i64 offset;  // within a saved state
  void (*merge)(char* state, const char* later, i64 lanes);
  void (*fold)(char* state, i64 lanes);  // gathers all lanes into the first
};

// A kernel's account of one of its passes.
struct Pass {
  bool exists;
  u64 uses;         // a bit for each operand
  i64 state_bytes;  // with those of earlier passes
  int count;
  Accumulator* accumulators;
};

// What to prefetch for an input that is the first to reach its memory. The other points of a
// stencil find theirs in the cache.
struct Leader {
  u64 address;
  i64 step, size;
};

struct Grid {
  // The tile is `lines` lines of `length` elements. Lanes lie along a line.
  i64 length, lines;
  i64 last;     // where the last vector starts: it overlaps the one before, or runs into padding
  bool stream;  // stores bypass the cache, for which they must be aligned
  i64 skew, skew_step;  // elements by which the first line, and each next, is past that alignment
  bool updates;         // an output is also an input
  i64 ahead;            // how many lines ahead to prefetch

  // A row that does not fit in a tile is run a pass at a time, with its accumulators saved in
  // between. Without `state`, every pass is run.
  char* state;
  i64 state_step;
  int pass;
  Pass* describe;    // if set, the pass starts afresh and is described here
  bool totals_only;  // a scan only adds up its input

  char* kept;  // a row's worth of room for each value that later passes recall
  i64 kept_step;

  char* pointer[max_operands];
  i64 step[max_operands];    // bytes from one line to the next
  i64 fetch[max_operands];   // bytes from an element to what an elementwise kernel prefetches
  i64 along[max_operands];   // all ones; zero where one vector of an input serves its whole line
  i64 origin[max_operands];  // what an index's values are counted from
  Leader leaders[max_operands];
  i64 leader_count;

  // For the plain kernel: its instructions, and memory of this thread's own.
  const void* program;
  char* workspace;
};

}  // namespace fuse
