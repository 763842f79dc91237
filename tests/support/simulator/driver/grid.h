// Runs a launch, one block at a time. A thread runs until it ends or must wait, and one that ends
// hands its stack straight to the next, so a kernel that never synchronises never switches.
#pragma once

#include <memory>

#include "fiber.h"
#include "module.h"
#include "races.h"

namespace sim {

using Mask = unsigned long long;

inline size_t count(Dim3 d) { return size_t(d.x) * d.y * d.z; }

inline Dim3 unflatten(size_t i, Dim3 d) {
  if (i < d.x) return {unsigned(i), 0, 0};
  return {unsigned(i % d.x), unsigned(i / d.x % d.y), unsigned(i / d.x / d.y)};
}

inline std::string name(Site site) {
  const char* slash = strrchr(site.file, '/');
  return format("%s:%d", slash ? slash + 1 : site.file, site.line);
}

struct Launch {
  std::shared_ptr<Module> module;
  const Entry* entry;
  Dim3 grid, block;
  size_t dynamic_shared;
  std::vector<char> arguments;
  int device;
  unsigned warp_size;
};

class Grid {
 public:
  // The running thread, and what it may touch.
  const Launch* launch = nullptr;
  Position position;
  size_t block_number;
  int thread;
  Address stack;
  Range shared;
  Races races;

  Error run(const Launch& work) {
    launch = &work;
    error_ = {};
    position.block_size = work.block;
    position.grid_size = work.grid;
    size_ = count(work.block);
    shared = work.module->shared_memory();
    races.start_launch(shared.size + work.dynamic_shared, work.warp_size);
    // Hardware promises no order, so blocks run last to first, and odd blocks' threads do too.
    bool reverse = setting("FUSE_SIM_REVERSE", 0);
    for (size_t i = 0, blocks = count(work.grid); i < blocks && !error_.code; i++) {
      block_number = reverse ? i : blocks - 1 - i;
      descending_ = block_number % 2 != reverse;
      position.block = unflatten(block_number, work.grid);
      run_block();
    }
    launch = nullptr;
    return error_;
  }

  // Ends the launch from inside a thread.
  [[noreturn]] void fail(Code code, std::string what) {
    error_ = {code, format("%s, block %zu, thread %d: %s", launch->entry->name, block_number,
                           thread, what.c_str())};
    leave();
    abort();
  }

  void barrier(Site site) {
    if (at_barrier_++ && !same(site, barrier_site_)) {
      fail(launch_failed,
           "threads wait at different barriers, " + name(barrier_site_) + " and " + name(site));
    }
    barrier_site_ = site;
    if (at_barrier_ == size_) {
      at_barrier_ = 0;
      races.block_barrier();
      for (int i = 0; i < size_; i++) wake(in_order(i));
    }
    wait(site, 0);
  }

  Mask warp_op(WarpOp op, Mask mask, Mask value, unsigned source, Site site) {
    int width = launch->warp_size, warp = thread / width, first = warp * width;
    mask &= ~Mask(0) >> (64 - std::min(width, size_ - first));  // the last warp may be short
    if (!(mask >> (thread - first) & 1))
      fail(launch_failed, "not in its own mask at " + name(site));
    Thread& self = threads_[thread];
    self.op = op;
    self.value = value;
    self.source = source;
    self.site = site;
    self.mask = mask;
    in_warp_op_[warp] |= Mask(1) << (thread - first);
    if ((in_warp_op_[warp] & mask) == mask) finish_warp_op(warp, self);
    wait(site, mask);
    return self.result;
  }

 private:
  struct Thread {
    void* resume;
    Address stack;
    Site site;  // where it waits; no file once it has ended
    WarpOp op;
    Mask mask, value, result;
    unsigned source;
  };

  static bool same(Site a, Site b) { return a.line == b.line && a.file == b.file; }

  int in_order(int i) const { return descending_ ? size_ - 1 - i : i; }
  void wake(int number) { ready_[woken_++ % max_threads] = number; }

  void enter(int number) {
    thread = number;
    position.thread = unflatten(number, launch->block);
  }

  void leave() { sim_switch(&threads_[thread].resume, scheduler_); }

  void wait(Site site, Mask mask) {
    threads_[thread].site = site;
    threads_[thread].mask = mask;
    threads_[thread].stack = stack;
    leave();
  }

  void finish_warp_op(int warp, const Thread& last) {
    int width = launch->warp_size;
    Thread* lanes = threads_ + warp * width;
    Mask votes = 0;
    for (int i = 0; i < width; i++) {
      if (!(last.mask >> i & 1)) continue;
      if (!same(lanes[i].site, last.site) || lanes[i].mask != last.mask || lanes[i].op != last.op) {
        fail(launch_failed, "lanes wait in different warp operations, " + name(lanes[i].site) +
                                " and " + name(last.site));
      }
      votes |= (lanes[i].value & 1) << i;
    }
    for (int step = 0; step < width; step++) {
      int i = descending_ ? width - 1 - step : step;
      if (!(last.mask >> i & 1)) continue;
      // What a lane outside the mask holds is undefined.
      unsigned source = lanes[i].source;
      Mask shuffled = last.mask >> source & 1 ? lanes[source].value : ~Mask(0);
      lanes[i].result = last.op == WarpOp::shuffle ? shuffled : votes;
      wake(warp * width + i);
    }
    in_warp_op_[warp] &= ~last.mask;
    if (last.op == WarpOp::barrier) races.warp_barrier(warp);
  }

  static void start_threads();

  void run_block() {
    started_ = ended_ = at_barrier_ = 0;
    woken_ = resumed_ = 0;
    memset(in_warp_op_, 0, sizeof in_warp_op_);
    races.block_barrier();
    if (shared.size) memset(reinterpret_cast<void*>(shared.begin), poison, shared.size);
    memset(sim_dynamic_shared, poison, launch->dynamic_shared);
    for (size_t used = 0; !error_.code && ended_ < size_;) {
      if (resumed_ < woken_) {
        enter(ready_[resumed_++ % max_threads]);
        stack = threads_[thread].stack;
        sim_switch(&scheduler_, threads_[thread].resume);
      } else if (started_ < size_) {
        if (used == stacks_.size()) stacks_.emplace_back(used);
        stack = stacks_[used].begin();
        sim_switch(&scheduler_, stacks_[used++].entering(start_threads));
      } else {
        report_deadlock();
      }
    }
  }

  void report_deadlock() {
    // A stuck warp operation is the cause of any stuck barrier, so it is reported first.
    const Thread* stuck = nullptr;
    for (const Thread* t = threads_; t < threads_ + size_; t++) {
      if (t->site.file && (!stuck || t->mask)) stuck = t;
    }
    std::string where = name(stuck->site);
    std::string what = stuck->mask
                           ? "not all lanes reach the warp operation"
                           : format("only %d of %d threads reach the barrier", at_barrier_, size_);
    error_ = {launch_failed, format("%s, block %zu: %s at %s", launch->entry->name, block_number,
                                    what.c_str(), where.c_str())};
  }

  static constexpr int max_threads = 1024;
  Thread threads_[max_threads];
  int ready_[max_threads];
  size_t woken_, resumed_;
  std::vector<Stack> stacks_;
  void* scheduler_;
  int size_, started_, ended_, at_barrier_;
  bool descending_;
  Site barrier_site_;
  Mask in_warp_op_[max_threads / 32];
  Error error_;
};

inline Grid& grid = *new Grid;

inline void Grid::start_threads() {
  while (grid.started_ < grid.size_) {
    grid.enter(grid.in_order(grid.started_++));
    grid.launch->entry->call(grid.launch->arguments.data(), grid.launch->entry->offsets);
    grid.threads_[grid.thread].site = {};
    grid.ended_++;
  }
  grid.leave();
}

}  // namespace sim
