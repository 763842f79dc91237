// The part of the CPU backend that all kernels share, compiled once. It cuts a launch into blocks
// for the threads, and each block into tiles for the kernel. docs/cpu.md explains the scheme.
#include <pthread.h>
#include <string.h>

#include "cpu/items.h"
#include "cpu/launch.h"
#include "cpu/parts.h"
#include "cpu/threads.h"
#include "cpu/walker.h"
#include "cpu/waves.h"

namespace fuse::cpu {

static Team team;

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
        accumulator.merge(total + accumulator.offset, states.at(i) + accumulator.offset,
                          plan.width);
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
  team.cores = python.cores;
}

// What the kernels of one call from Python share. Short ones keep the GIL, since getting it back
// could take far longer than they do.
struct Call {
  static constexpr i64 gil_nanoseconds = 10000;

  int max_threads;
  void* gil = nullptr;

  Outcome run(const Plan& plan, const u64* args) {
    Launch launch(plan, args);
    launch.run = run_blocks;
    launch.items = plan.lanes.blocks() * plan.lines.blocks();
    launch.threads = allowed(plan.threads);
    launch.is_brief = plan.nanoseconds < brief_nanoseconds;
    if (plan.nanoseconds > gil_nanoseconds) {
      launch.listens = plan.interruptible && pthread_equal(pthread_self(), python.main_thread);
      if (!gil) gil = python.release_gil();
    }
    launch.gil = gil;
    if (plan.stepped && plan.along().blocks() > 1) {
      run_split(launch);
    } else {
      team.run(launch);
    }
    gil = launch.gil;
    return launch.outcome.get();
  }

  Outcome run_slabs(const Parts& parts, const u64* args) {
    Slabs slabs(parts, args);
    if (!slabs.launches) return out_of_memory;
    slabs.threads = allowed(parts.threads);
    slabs.run = [](Job& job, int thread) {
      int finished_shares = 0;
      for (i64 item; (item = team.next(job, thread, finished_shares)) >= 0;) {
        ((Slabs&)job).run_slab(item, thread);
      }
    };
    if (parts.nanoseconds > gil_nanoseconds) gil = python.release_gil();
    team.run(slabs);
    return slabs.outcome();
  }

  int allowed(i64 threads) const {
    return min(min(threads, python.cores), max_threads > 0 ? max_threads : threads);
  }

  ~Call() {
    if (gil) python.acquire_gil(gil);
  }
};

// Called with the GIL.
FUSE_EXPORT Outcome fuse_launch(const Plan* plan, const u64* args, int max_threads) {
  return Call{max_threads}.run(*plan, args);
}

// The same for several kernels, whose arguments follow from those of the launch.
FUSE_EXPORT Outcome fuse_launch_parts(const Parts* parts, const u64* args, int max_threads) {
  Call call{max_threads};
  if (parts->slabs) return call.run_slabs(*parts, args);
  const Part* part = parts->first();
  for (i64 left = parts->count; left; --left, part = part->next()) {
    u64 own[512 + max_operands];
    part->fill(own, args);
    if (const Outcome outcome = call.run(part->plan(), own)) return outcome;
  }
  return success;
}

// The same for several launches. The script starts with whether it has been run, and its passes.
FUSE_EXPORT Outcome fuse_launch_waves(i64* script, const u64*, int max_threads) {
  Call call{max_threads};
  Outcome outcome = success;
  WavePass* pass = (WavePass*)(script + 2);
  for (i64 left = script[0] ? 0 : script[1]; left; --left) pass = pass->run(call, outcome);
  script[0] = true;
  return outcome;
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
