// One launch on the CPU: its plan, and what its threads share.
#pragma once

#include <pthread.h>

#include "cpu/weave.h"
#include "cpu/threads.h"

namespace fuse::cpu {

// One of the two directions of a launch: along the lanes, or from line to line.
struct Direction {
  i64 extent;
  i64 block, tile;  // the most that a thread takes at once, and that a kernel does
  i64 run;          // tiles end at multiples of this, where operands stop being evenly spaced

  i64 blocks() const { return extent ? ceil_div(extent, block) : 1; }
  Range range(i64 index) const { return {index * block, min(block, extent - index * block)}; }
};

// As packed by backends/cpu/plan.py. The operands follow, and then their axes.
struct Plan {
  void (*kernel)(const void* args, const Grid& grid);
  const void* program;  // null, unless the kernel is the plain one
  i64 workspace_bytes;
  i64 nanoseconds;  // a guess at how long one thread would take
  i64 threads;
  Direction lanes, lines;
  i64 sheets;  // runs of lines that are evenly spaced in every operand
  i64 width, across, scan, accumulators, kept;
  i64 stepped;  // rows are run pass by pass, in more than one tile
  i64 overlap;  // elements may be run twice
  i64 skews;    // lines that start at any alignment may be streamed
  i64 stream, ahead, interruptible;
  i64 args_step;  // words from one thread's arguments to the next's; zero if they share them
  i64 operand_count;

  const Operand* operands() const { return (const Operand*)(this + 1); }
  const Axis* axes() const { return (const Axis*)(operands() + operand_count); }
  const Direction& rows() const { return across ? lanes : lines; }
  const Direction& along() const { return across ? lines : lanes; }
  i64 states(i64 row_count) const { return across ? ceil_div(row_count, width) : row_count; }
  i64 max_state_bytes() const { return accumulators * ceil_div(32 * width, 64) * 64; }
};

// What the runtime needs of the interpreter, given as addresses so that it needs no Python.h.
struct Python {
  void* (*release_gil)();
  void (*acquire_gil)(void*);
  int (*check_signals)();
  pthread_t main_thread;
  i64 cores;
};

static Python python;

enum Outcome : int { success, out_of_memory, interrupted };

// Saved accumulators, for consecutive rows.
struct States {
  char* data;
  i64 step;

  char* at(i64 index) const { return data + index * step; }
};

// What one sweep over a block is for.
struct Task {
  States states;
  int pass;
  u64 uses;
  Pass* describe;
  bool totals_only;
};

struct Launch : Job {
  const Plan& plan;
  const u64* args;
  Weave weave;
  void* gil = nullptr;
  bool stream, overlap, listens = false;
  u64 leaders = 0;       // a bit for each input that no other runs just ahead of
  bool updates = false;  // an output is also an input
  i64 next_check = 0;
  Atomic<Outcome> outcome{success};

  // While rows are split: the pass that is under way, and the states of each piece in turn.
  Task task{};
  Pass* pass = nullptr;

  Launch(const Plan& launch_plan, const u64* arguments) : plan(launch_plan), args(arguments) {
    weave.find(plan.operands(), plan.operand_count, plan.axes(), args, plan.stepped);
    const Operand* operands = plan.operands();
    for (i64 i = 0; i < plan.operand_count; ++i) {
      for (i64 j = 0; j < i && operands[i].role == Operand::output; ++j) {
        updates |= args[i] == args[j];
      }
    }
    if (plan.stream && plan.operand_count >= many_operands) find_leaders();
    stream = plan.stream && !updates;  // a loss for lines that have just been read
    overlap = plan.overlap && !(updates && plan.accumulators);
    waiting = [](Job& job) { ((Launch&)job).listen(); };
  }

  void find_leaders() {
    constexpr u64 reach = 256 << 10;  // what is read again this soon is still in the cache
    const Operand* operands = plan.operands();
    for (i64 i = 0; i < plan.operand_count; ++i) {
      bool leads = operands[i].role == Operand::input;
      for (i64 j = 0; j < plan.operand_count && leads; ++j) {
        const bool is_ahead = args[j] - args[i] - 1 < reach;
        leads = !is_ahead || !Weave::alike(operands[i], operands[j], plan.axes());
      }
      leaders |= u64(leads) << i;
    }
  }

  bool is_going() const { return outcome.get() == success; }

  // Runs Python's signal handlers ten times a second. One that raises ends the launch.
  void listen() {
    if (!listens || !is_going()) return;
    const i64 now = nanoseconds();
    if (now < next_check) return;
    if (next_check) {
      python.acquire_gil(gil);
      if (python.check_signals()) outcome.set(interrupted);
      gil = python.release_gil();
    }
    next_check = now + 100000000;
  }
};

}  // namespace fuse::cpu
