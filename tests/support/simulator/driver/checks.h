// What a running kernel calls. instrument.py sends every load and store through here.
#pragma once

#include <csignal>

#include "grid.h"

namespace sim {

inline const char* const access_names[] = {"write", "read", "atomic update"};

// The blocks that the running launch has touched, by granule.
inline Range known[256];
inline size_t running_ticket;

inline void check_shared(Address offset, size_t size, Access access) {
  auto other = grid.races.touch(offset, size, access, grid.thread);
  if (other.thread < 0) return;
  grid.fail(
      launch_failed,
      format("missing barrier: %s at offset %llu of shared memory races with thread %d's %s",
             access_names[int(access)], offset, other.thread, access_names[int(other.access)]));
}

__attribute__((noinline)) inline void check_slowly(Address address, size_t size, Access access) {
  Range shared = grid.shared, statics = grid.launch->module->statics;
  if (inside(address, size, shared.begin, shared.size)) {
    return check_shared(address - shared.begin, size, access);
  }
  if (Address dynamic = Address(sim_dynamic_shared);
      inside(address, size, dynamic, grid.launch->dynamic_shared)) {
    return check_shared(shared.size + address - dynamic, size, access);
  }
  if (inside(address, size, statics.begin, statics.size)) return;
  if (inside(address, size, Address(&grid.position), sizeof(Position))) return;
  const char* verb = access_names[int(access)];
  Block* block = memory.near(address);
  if (!block) {
    grid.fail(illegal_address, format("%s of %zu bytes at %#llx, which is %s", verb, size, address,
                                      memory.owns(address) ? "freed or far out of bounds"
                                                           : "not device memory or shared memory"));
  }
  if (block->device != grid.launch->device && block->device != host) {
    grid.fail(illegal_address, format("%s of device %d's memory", verb, block->device));
  }
  memory.open(*block, running_ticket);
  if (!inside(address, size, block->begin, block->size)) {
    grid.fail(illegal_address,
              format("out-of-bounds %s %s", verb,
                     out_of_bounds(address, size, block->begin, block->size).c_str()));
  }
  known[address / granule % 256] = {block->begin, block->size};
}

__attribute__((noinline)) inline void report_misaligned(Address address, size_t size,
                                                        size_t alignment, Access access) {
  grid.fail(misaligned_address,
            format("misaligned %s of %zu bytes at %#llx, which must be a multiple of %zu",
                   access_names[int(access)], size, address, alignment));
}

// Turns what would end the process into a failed launch, while it lives.
class Traps {
 public:
  Traps() {
    static char spare[1 << 16];
    stack_t stack = {spare, 0, sizeof spare};
    sigaltstack(&stack, &old_stack_);
    struct sigaction action = {};
    action.sa_sigaction = handle;
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    owner_ = pthread_self();
    for (int signal : signals) sigaction(signal, &action, &old_[signal]);
  }

  ~Traps() {
    for (int signal : signals) sigaction(signal, &old_[signal], nullptr);
    sigaltstack(&old_stack_, nullptr);
  }

 private:
  static void handle(int signal, siginfo_t* info, void*) {
    if (pthread_self() != owner_) {
      sigaction(signal, &old_[signal], nullptr);  // the instruction runs again, and traps to that
      return;
    }
    if (signal == SIGFPE) grid.fail(launch_failed, "integer division by zero, or its overflow");
    if (signal != SIGSEGV) grid.fail(launch_failed, "trap");
    bool overflow = inside(Address(info->si_addr), 1, grid.stack, Stack::size);
    if (overflow) grid.fail(launch_failed, "stack overflow");
    grid.fail(illegal_address, format("illegal access at %p", info->si_addr));
  }

  static constexpr int signals[] = {SIGSEGV, SIGFPE, SIGILL};
  static inline struct sigaction old_[NSIG];
  static inline pthread_t owner_;
  stack_t old_stack_;
};

inline Error run_checked(const Launch& launch, size_t ticket) {
  std::fill(std::begin(known), std::end(known), Range{});
  running_ticket = ticket;
  Traps traps;
  return grid.run(launch);
}

extern "C" {

alignas(1024) char sim_dynamic_shared[256 << 10];

void sim_access(Address address, size_t size, size_t alignment, Access access) {
  if (address & (alignment - 1)) report_misaligned(address, size, alignment, access);
  if (inside(address, size, grid.stack, Stack::size)) return;
  const Range& range = known[address / granule % 256];
  if (!inside(address, size, range.begin, range.size)) check_slowly(address, size, access);
}

// From -fsanitize=array-bounds, which tells one local or shared array from the next.
void __ubsan_handle_out_of_bounds_abort(const Site* site, size_t index) {
  grid.fail(illegal_address,
            format("out-of-bounds array index %zu at %s", index, name(*site).c_str()));
}

const Position* sim_position() { return &grid.position; }
void sim_barrier(Site site) { grid.barrier(site); }

Mask sim_warp(WarpOp op, Mask mask, Mask value, unsigned source, Site site) {
  return grid.warp_op(op, mask, value, source, site);
}

}  // extern "C"

}  // namespace sim
