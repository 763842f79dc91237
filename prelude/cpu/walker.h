// Cutting a block into tiles, and calling the kernel on each.
#pragma once

#include "cpu/launch.h"

inline void* operator new(size_t, fuse::cpu::Stage* place) { return place; }

namespace fuse::cpu {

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
  Walker(Launch& owner, int thread)
      : launch(owner),
        plan(owner.plan),
        args(owner.args + thread * plan.args_step),
        is_caller(thread == 0) {
    for (i64 i = 0; i < plan.operand_count; ++i) {
      new (stages + i)
          Stage(plan.operands()[i], plan.axes(), launch.args[i], launch.weave.seats[i].planes,
                plan.accumulators && !plan.across ? 0 : plan.width, launch.stream);
      grid.pointer[i] = nullptr, grid.step[i] = grid.fetch[i] = grid.along[i] = 0;
    }
    grid.ahead = plan.ahead, grid.kept = nullptr, grid.kept_step = 0;
    grid.updates = launch.updates;
    if (plan.program && !workspace.reserve(plan.workspace_bytes)) launch.outcome.set(out_of_memory);
    grid.program = plan.program, grid.workspace = workspace.data;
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

  // For an elementwise kernel, which may be cut anywhere.
  void run_box(Range lanes, Range lines) { sweep(lines, lanes, {{}, 0, ~0ull, nullptr, false}); }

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
        about.accumulators[k].fold(states.at(i) + about.accumulators[k].offset, plan.width);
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
      if (plan.sheets > 1 && line.count == plan.lines.run)
        line.first += run_sheets(line, lines.end());
    } while ((line.first += line.count) < lines.end());
  }

  void run_tile(Range lanes, Range lines, const Task& task) {
    const bool overlaps = launch.overlap && lanes.count >= plan.width;
    const i64 padded = overlaps ? lanes.count : (lanes.count + plan.width - 1) & -plan.width;
    const bool empty = !lanes.count || !lines.count;
    grid.length = lanes.count, grid.lines = lines.count, grid.last = padded - plan.width;
    grid.leader_count = 0;
    u64 opened = 0;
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
      if (!(opened >> seat.leader & 1) && !stage.open(lanes, own_lines, padded)) {
        return launch.outcome.set(out_of_memory);
      }
      opened |= 1ull << seat.leader;
      grid.pointer[i] = stage.pointer + seat.plane * stage.plane_bytes, grid.step[i] = stage.step;
      grid.origin[i] = stage.origin, grid.along[i] = stage.repeats ? 0 : -1;
      if (!plan.accumulators) choose_fetch(i);
      if (!is_output) continue;
      outputs |= u64(stage.staged) << seat.leader;
      stored |= u64(!operand.per_row) << i;
    }
    choose_stores(stored, overlaps && plan.skews);
    plan.kernel(args, grid);
    if (task.describe && task.describe->exists) outputs = 0;
    for (; outputs; outputs &= outputs - 1) stages[__builtin_ctzll(outputs)].transfer();
    count_done(lanes.count * lines.count);
  }

  // A box is a pile of tiles like the one just run, which are too small to be worth opening one by
  // one. If only their addresses differ, this runs them, and returns how many lines that was.
  i64 run_sheets(Range done, i64 end) {
    const i64 left = plan.sheets - 1 - done.first / done.count % plan.sheets;
    const i64 count = min(left, (end - done.end()) / done.count);
    if (!count || !launch.is_going()) return 0;
    i64 distances[max_operands];
    for (i64 i = 0; i < plan.operand_count; ++i) {
      const Stage& stage = stages[launch.weave.seats[i].leader];
      distances[i] = stage.distance_to(done.count);
      if (stage.staged && distances[i] && stage.operand.role != Operand::index) return 0;
      if (distances[i] & 63 && stage.operand.role == Operand::output) grid.stream = false;
    }
    for (i64 sheet = 0; sheet < count; ++sheet) {
      for (i64 i = 0; i < plan.operand_count; ++i) {
        if (stages[i].operand.role == Operand::index) {
          grid.origin[i] = u64(grid.origin[i]) + distances[i];
        } else {
          grid.pointer[i] += distances[i];
        }
      }
      plan.kernel(args, grid);
    }
    count_done(count * done.count * grid.length);
    return count * done.count;
  }

  void count_done(i64 elements) {
    if (is_caller && (unheard += elements) > 1 << 15) {
      unheard = 0;
      launch.listen();
    }
  }

  // What an elementwise kernel prefetches for an operand.
  void choose_fetch(i64 slot) {
    const Seat seat = launch.weave.seats[slot];
    const Stage& stage = stages[seat.leader];
    Leader next = grid.lines == 1 ? stage.next_source() : Leader{};
    const bool is_reused = grid.lines > 1 && !stage.step;
    grid.fetch[slot] = next.size || is_reused ? 0 : stage.fetch_distance(seat.plane);
    if (plan.operand_count >= many_operands && grid.fetch[slot] &&
        (stage.staged || launch.leaders >> slot & 1)) {
      next = {u64(grid.pointer[slot]) + grid.fetch[slot], stage.step, stage.operand.size};
    } else if (seat.plane) {
      return;
    }
    if (next.size) grid.leaders[grid.leader_count++] = next;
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
  const u64* const args;
  const bool is_caller;
  i64 unheard = 0;  // elements since signals were last listened for
  Grid grid;
  Buffer scratch, workspace;
  Description pass;
  union {
    Stage stages[max_operands];
  };
};

}  // namespace fuse::cpu
