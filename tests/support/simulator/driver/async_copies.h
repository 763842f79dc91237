// PTX's cp.async. A copy's bytes are poison until its own thread has waited for its group, and it
// counts as a write to shared memory both when it starts and when it ends.
#pragma once

#include <array>

#include "checks.h"

namespace sim {

// A shared address counts through a block's own arrays, and then its dynamic memory.
inline Address from_shared(unsigned address) {
  return address < grid.shared.size ? grid.shared.begin + address
                                    : Address(sim_dynamic_shared) + (address - grid.shared.size);
}

struct Copies {
  struct Copy {
    Address to;
    std::array<char, 16> bytes;
  };
  std::pair<size_t, size_t> owner;       // the launch and the block
  std::deque<std::vector<Copy>> groups;  // oldest first; the last is not committed yet

  static Copies& of_this_thread() {
    static Copies all[1024];
    Copies& copies = all[grid.thread];
    std::pair now(running_ticket, grid.block_number);
    if (copies.groups.empty() || copies.owner != now) copies = {now, {{}}};
    return copies;
  }
};

extern "C" {

unsigned sim_shared_address(const void* pointer) {
  Address address = Address(pointer), dynamic = Address(sim_dynamic_shared);
  if (inside(address, 1, grid.shared.begin, grid.shared.size)) return address - grid.shared.begin;
  if (!inside(address, 1, dynamic, grid.launch->dynamic_shared)) {
    grid.fail(illegal_address, format("%p is taken for shared memory, and is not", pointer));
  }
  return grid.shared.size + (address - dynamic);
}

void sim_copy_async(unsigned address, const void* from, Size bytes) {
  Copies::Copy copy{from_shared(address)};
  if (bytes != copy.bytes.size()) grid.fail(launch_failed, "cp.async.cg copies 16 bytes");
  if (!memory.near(Address(from))) grid.fail(illegal_address, "cp.async must read global memory");
  sim_access(Address(from), bytes, bytes, Access::read);
  sim_access(copy.to, bytes, bytes, Access::write);
  memcpy(copy.bytes.data(), from, bytes);
  memset((void*)copy.to, poison, bytes);
  Copies::of_this_thread().groups.back().push_back(copy);
}

void sim_commit_copies() { Copies::of_this_thread().groups.emplace_back(); }

void sim_wait_copies(Size pending) {
  for (auto& groups = Copies::of_this_thread().groups; groups.size() > pending + 1;
       groups.pop_front()) {
    for (const Copies::Copy& copy : groups.front()) {
      sim_access(copy.to, copy.bytes.size(), 1, Access::write);
      memcpy((void*)copy.to, copy.bytes.data(), copy.bytes.size());
    }
  }
}

}  // extern "C"

}  // namespace sim
