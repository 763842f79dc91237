// The part of the CPU backend that all kernels share, compiled once. It cuts a launch into blocks
// for the threads, and each block into tiles for the kernel. docs/cpu.md explains the scheme.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "target_cpu.h"
#include "types.h"
#include "cpu_grid.h"
#include "cpu_copy.h"
#include "cpu_staging.h"
#include "cpu_weave.h"
#include "cpu_threads.h"
#include "cpu_items.h"

inline void* operator new(size_t, fuse::cpu::Stage* place) { return place; }

namespace fuse::cpu {

// One of the two directions of a launch: along the lanes, or from line to line.
struct Direction {
  i64 extent;
  i64 block, tile;  // the most that a thread takes at once, and that a kernel does
  i64 run;          // tiles end at multiples of this, where operands stop being evenly spaced

  i64 blocks() const { return extent ? ceil_div(extent, block) : 1; }
  Range range(i64 index) const { return {index * block, min(block, extent - index * block)}; }
};

// As packed by backends/cpu_routines.py. The operands follow, and then their axes.
struct Plan {
  void (*kernel)(const void* args, const Grid& grid);
  Direction lanes, lines;
  i64 width, across, scan, accumulators, kept;
  i64 stepped;  // rows are run pass by pass, in more than one tile
  i64 overlap;  // elements may be run twice
  i64 skews;    // lines that start at any alignment may be streamed
  i64 stream, ahead, interruptible;
  i64 nanoseconds;  // a guess at how long one thread would take
  i64 threads, operand_count;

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
static Team team;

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
  i64 next_check = 0;
  Atomic<Outcome> outcome{success};

  // While rows are split: the pass that is under way, and the states of each piece in turn.
  Task task{};
  Pass* pass = nullptr;

  Launch(const Plan& launch_plan, const u64* arguments) : plan(launch_plan), args(arguments) {
    weave.find(plan.operands(), plan.operand_count, plan.axes(), args, plan.stepped);
    bool updates = false;  // an output is also an input
    const Operand* operands = plan.operands();
    for (i64 i = 0; i < plan.operand_count; ++i) {
      for (i64 j = 0; j < i && operands[i].role == Operand::output; ++j) {
        updates |= args[i] == args[j];
      }
    }
    stream = plan.stream && !updates;  // a loss for lines that have just been read
    overlap = plan.overlap && !updates;
    waiting = [](Job& job) { ((Launch&)job).listen(); };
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

// Room for a kernel to describe a pass in.
struct Description : Pass {
  Buffer buffer;

  bool reserve(const Plan& plan) {
    if (!buffer.reserve(plan.accumulators * sizeof(Accumulator))) return false;
    accumulators = (Accumulator*)buffer.data;
    return true;
  }
};

// One thread's way through its blocks.
class Walker {
 public:
  Walker(Launch& owner, int thread) : launch(owner), plan(owner.plan), is_caller(thread == 0) {
    for (i64 i = 0; i < plan.operand_count; ++i) {
      new (stages + i) Stage(plan.operands()[i], plan.axes(), launch.args[i],
                             launch.weave.seats[i].planes, launch.stream);
      grid.pointer[i] = nullptr, grid.step[i] = grid.fetch[i] = 0;
    }
    grid.ahead = plan.ahead, grid.kept = nullptr, grid.kept_step = 0;
  }

  ~Walker() {
    if (launch.stream) target::fence();
    for (i64 i = 0; i < plan.operand_count; ++i) stages[i].~Stage();
  }

  void run_block(i64 item) {
    const i64 pieces = plan.along().blocks();
    const Range rows = plan.rows().range(item / pieces), along = plan.along().range(item % pieces);
    if (plan.kept) {
      grid.kept_step = ceil_div(along.count, 64) * 64 * sizeof(f64);
      if (!scratch.reserve(plan.kept * grid.kept_step)) return launch.outcome.set(out_of_memory);
      grid.kept = scratch.data;
    }
    if (!plan.stepped) return sweep(rows, along, {{}, 0, ~0ull, nullptr, false});
    if (launch.pass) return run_piece(rows, along, item % pieces);

    const i64 count = plan.states(rows.count);
    if (!scratch.reserve(count * plan.max_state_bytes()) || !pass.reserve(plan)) {
      return launch.outcome.set(out_of_memory);
    }
    const States states{scratch.data, plan.max_state_bytes()};
    for (int index = 0; begin(rows, states, index, pass); ++index) {
      sweep(rows, along, {states, index, pass.uses, nullptr, false});
      if (plan.scan) break;
      fold(pass, states, count);
    }
  }

  // Starts a pass. If there are no more, the kernel runs to its end and finishes the rows instead.
  bool begin(Range rows, States states, int index, Pass& about) {
    about.exists = false;
    sweep(rows, {0, 0}, {states, index, 0, &about, false});
    return about.exists && launch.is_going();
  }

 private:
  void run_piece(Range rows, Range along, i64 piece) {
    Task task = launch.task;
    if (task.totals_only && along.end() == plan.along().extent) return;  // nothing follows it
    const i64 first = piece * plan.states(plan.rows().extent) + plan.states(rows.first);
    task.states.data = task.states.at(first);
    sweep(rows, along, task);
    if (!plan.scan || task.totals_only) fold(*launch.pass, task.states, plan.states(rows.count));
  }

  void fold(const Pass& about, States states, i64 count) const {
    for (i64 i = 0; i < count && !plan.across; ++i) {
      for (int k = 0; k < about.count; ++k) {
        about.accumulators[k].fold(states.at(i) + about.accumulators[k].offset);
      }
    }
  }

  // How many lanes the next tile has: whole vectors wherever there are that many. One vector
  // straddles the end of a run, so that the rest need no staging and stay aligned.
  i64 cut_lanes(i64 first, i64 end) const {
    i64 count = min(end - first, plan.lanes.tile);
    if (plan.lanes.run < plan.lanes.extent) {
      const i64 left = plan.lanes.run - first % plan.lanes.run;
      if (count > left && launch.overlap && !plan.across) return left;
      if (count > left) count = left >= plan.width ? left & -plan.width : min(plan.width, count);
    }
    const bool may_be_ragged =
        launch.overlap || (plan.accumulators && !plan.stepped && !plan.across);
    return may_be_ragged || count < plan.width ? count : count & -plan.width;
  }

  FUSE_NOINLINE void sweep(Range rows, Range along, const Task& task) {
    const Range lanes = plan.across ? rows : along, lines = plan.across ? along : rows;
    grid.state_step = task.states.step, grid.pass = task.pass;
    grid.describe = task.describe, grid.totals_only = task.totals_only;
    Range line{lines.first, 0};
    do {
      line.count = min(lines.end() - line.first, plan.lines.tile);
      if (plan.lines.run < plan.lines.extent) {
        line.count = min(line.count, plan.lines.run - line.first % plan.lines.run);
      }
      Range lane{lanes.first, 0};
      do {
        if (!launch.is_going()) return;
        lane.count = cut_lanes(lane.first, lanes.end());
        const i64 row = (plan.across ? lane : line).first - rows.first;
        grid.state = task.states.data ? task.states.at(plan.states(row)) : nullptr;
        run_tile(lane, line, task);
      } while ((lane.first += lane.count) < lanes.end());
    } while ((line.first += line.count) < lines.end());
  }

  void run_tile(Range lanes, Range lines, const Task& task) {
    const bool overlaps = launch.overlap && lanes.count >= plan.width;
    const i64 padded = overlaps ? lanes.count : (lanes.count + plan.width - 1) & -plan.width;
    const bool empty = !lanes.count || !lines.count;
    grid.length = lanes.count, grid.lines = lines.count, grid.last = padded - plan.width;
    u64 outputs = 0;  // those that are staged
    u64 stored = 0;   // those that the passes write
    for (i64 i = 0; i < plan.operand_count; ++i) {
      const Operand& operand = stages[i].operand;
      const bool is_output = operand.role == Operand::output;
      if (operand.per_row ? is_output && task.states.data && !task.describe
                          : empty || !(task.uses >> i & 1) || (is_output && task.totals_only)) {
        continue;
      }
      const Seat seat = launch.weave.seats[i];
      Stage& stage = stages[seat.leader];
      const Range own_lines = operand.per_row && plan.across ? Range{0, 1} : lines;
      if (!stage.open(lanes, own_lines, padded, grid.pointer[i], grid.step[i])) {
        return launch.outcome.set(out_of_memory);
      }
      grid.pointer[i] += seat.plane * stage.plane_bytes;
      grid.origin[i] = stage.origin;
      grid.fetch[i] = stage.fetch_distance(seat.plane);
      if (!is_output) continue;
      outputs |= u64(stage.staged) << seat.leader;
      stored |= u64(!operand.per_row) << i;
    }
    choose_stores(stored, overlaps && plan.skews);
    plan.kernel(launch.args, grid);
    if (task.describe && task.describe->exists) outputs = 0;
    for (; outputs; outputs &= outputs - 1) stages[__builtin_ctzll(outputs)].transfer();
    if (is_caller && (unheard += lanes.count * lines.count) > 1 << 15) {
      unheard = 0;
      launch.listen();
    }
  }

  // Streams if all `outputs` can be aligned at once, with a skew if elements may be run twice.
  void choose_stores(u64 outputs, bool may_skew) {
    grid.stream = false, grid.skew = grid.skew_step = 0;
    if (!launch.stream || !outputs) return;
    i64 skew = 0, skew_step = 0;
    const int first = __builtin_ctzll(outputs);
    const int shift = __builtin_ctzll(stages[first].operand.size);
    if (may_skew) {
      skew = u64(grid.pointer[first]) >> shift, skew_step = grid.step[first] >> shift;
      skew &= plan.width - 1, skew_step &= plan.width - 1;
    } else if (grid.length & (plan.width - 1)) {
      return;
    }
    for (; outputs; outputs &= outputs - 1) {
      const int i = __builtin_ctzll(outputs);
      const i64 size = stages[i].operand.size, step = grid.step[i] - skew_step * size;
      const u64 offsets = (u64(grid.pointer[i]) - skew * size) | (grid.lines > 1 ? step : 0);
      const i64 alignment = min(64, plan.width * size);
      if (launch.weave.seats[i].leader != i || stages[i].staged || offsets & (alignment - 1))
        return;
    }
    grid.stream = true, grid.skew = skew, grid.skew_step = skew_step;
  }

  Launch& launch;
  const Plan& plan;
  const bool is_caller;
  i64 unheard = 0;  // elements since signals were last listened for
  Grid grid;
  Buffer scratch;
  Description pass;
  union {
    Stage stages[max_operands];
  };
};

static void run_blocks(Job& job, int thread) {
  Launch& launch = (Launch&)job;
  Walker walker(launch, thread);
  int finished_shares = 0;
  for (i64 item; launch.is_going() && (item = team.next(job, thread, finished_shares)) >= 0;) {
    walker.run_block(item);
  }
}

// Few rows, each cut into pieces. For every pass, the threads run the pieces and the caller merges
// them in order, so the result does not depend on who ran what.
static void run_split(Launch& launch) {
  const Plan& plan = launch.plan;
  const i64 count = plan.states(plan.rows().extent), pieces = plan.along().blocks();
  Buffer whole_rows, piece_states, spare;
  Description pass;
  if (!whole_rows.reserve(count * plan.max_state_bytes()) || !pass.reserve(plan) ||
      !spare.reserve(plan.max_state_bytes())) {
    return launch.outcome.set(out_of_memory);
  }
  const States totals{whole_rows.data, plan.max_state_bytes()};
  Walker walker(launch, 0);
  auto begin = [&](int index) {
    for (i64 block = 0; block < plan.rows().blocks(); ++block) {
      const Range rows = plan.rows().range(block);
      walker.begin(rows, {totals.at(plan.states(rows.first)), totals.step}, index, pass);
    }
    return pass.exists && launch.is_going();
  };
  launch.pass = &pass;
  for (int index = 0; begin(index); ++index) {
    const i64 bytes = pass.state_bytes;
    if (!piece_states.reserve(pieces * count * bytes)) return launch.outcome.set(out_of_memory);
    const States states{piece_states.data, bytes};
    for (i64 i = 0; i < pieces * count; ++i) memcpy(states.at(i), totals.at(i % count), bytes);
    launch.task = {states, index, pass.uses, nullptr, bool(plan.scan)};
    team.run(launch);
    for (i64 i = 0; i < pieces * count; ++i) {
      char* total = totals.at(i % count);
      if (plan.scan) memcpy(spare.data, total, bytes);
      for (int k = 0; k < pass.count; ++k) {
        const Accumulator& accumulator = pass.accumulators[k];
        accumulator.merge(total + accumulator.offset, states.at(i) + accumulator.offset);
      }
      if (plan.scan) memcpy(states.at(i), spare.data, bytes);  // all that comes before the piece
    }
    if (plan.scan) {
      launch.task.totals_only = false;
      return team.run(launch);
    }
  }
}

#define FUSE_EXPORT extern "C" __attribute__((visibility("default")))

// Called once loaded, and again in a forked child.
FUSE_EXPORT void fuse_configure(const Python* interpreter) {
  if (!python.cores) pthread_atfork([] { team.dismiss(); }, nullptr, [] { team.forget(); });
  python = *interpreter;
}

// Called with the GIL, which short launches keep: getting it back could take far longer than they.
FUSE_EXPORT Outcome fuse_launch(const Plan* plan, const u64* args, int max_threads) {
  Launch launch(*plan, args);
  launch.run = run_blocks;
  launch.items = plan->lanes.blocks() * plan->lines.blocks();
  launch.threads = min(plan->threads, python.cores);
  if (max_threads > 0) launch.threads = min(launch.threads, max_threads);
  if (plan->nanoseconds > 10000) {
    launch.listens = plan->interruptible && pthread_equal(pthread_self(), python.main_thread);
    launch.gil = python.release_gil();
  }
  if (plan->stepped && plan->along().blocks() > 1) {
    run_split(launch);
  } else {
    team.run(launch);
  }
  if (launch.gil) python.acquire_gil(launch.gil);
  return launch.outcome.get();
}

// The same for a kernel that walks memory itself.
FUSE_EXPORT Outcome fuse_launch_items(const Items* items, const u64* args, int threads) {
  static const Plan no_operands{};
  struct ItemLaunch : Launch {
    const Items& all;
  } launch{{no_operands, args}, *items};
  launch.items = items->count, launch.threads = threads;
  launch.run = [](Job& job, int thread) {
    ItemLaunch& self = (ItemLaunch&)job;
    Item item{self.all, 0, self.all.memory + thread * self.all.workspace_bytes};
    for (int done = 0; self.is_going() && (item.number = team.next(job, thread, done)) >= 0;) {
      self.all.kernel(self.args, item);
      if (thread == 0) self.listen();
    }
  };
  launch.listens = items->interruptible && pthread_equal(pthread_self(), python.main_thread);
  launch.gil = python.release_gil();
  team.run(launch);
  python.acquire_gil(launch.gil);
  return launch.outcome.get();
}

}  // namespace fuse::cpu
