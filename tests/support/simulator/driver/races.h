// Finds two threads that touch a byte of shared memory with no barrier between them. It compares
// times, not values, so the order in which the threads happen to run does not matter.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "../kernel/abi.h"

namespace sim {

class Races {
 public:
  struct Conflict {
    int thread = -1;
    Access access;
  };

  void start_launch(size_t bytes, unsigned warp_size) {
    if (bytes > history_.size()) history_.resize(bytes);
    warp_size_ = warp_size;
  }

  void block_barrier() { block_time_ = ++now_; }
  void warp_barrier(unsigned warp) { warp_time_[warp] = ++now_; }

  // Notes an access, and returns an earlier one that races with it, if there is one.
  Conflict touch(size_t offset, size_t size, Access access, int thread) {
    for (size_t byte = offset; byte < offset + size; byte++) {
      for (Access other : {Access::write, Access::read, Access::atomic}) {
        const Users& users = history_[byte][int(other)];
        if ((other == access && access != Access::write) || ordered(users, thread)) continue;
        return {users.low == thread ? users.high : users.low, other};
      }
      Users& users = history_[byte][int(access)];
      if (ordered(users, thread)) users.low = users.high = thread;
      users = {now_, std::min(users.low, thread), std::max(users.high, thread)};
    }
    return {};
  }

 private:
  // The threads that made one kind of access to a byte, and when the last of them did.
  struct Users {
    size_t time;
    int low, high;
  };

  bool ordered(const Users& users, int thread) const {
    if (users.time < block_time_ || (users.low == thread && users.high == thread)) return true;
    unsigned warp = thread / warp_size_;
    return users.low / warp_size_ == warp && users.high / warp_size_ == warp &&
           users.time < warp_time_[warp];
  }

  std::vector<std::array<Users, 3>> history_;
  size_t now_ = 0, block_time_ = 0, warp_time_[32] = {};
  unsigned warp_size_ = 32;
};

}  // namespace sim
