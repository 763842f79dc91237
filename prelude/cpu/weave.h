// Finds the operands that are interleaved in memory, such as the channels of an image or the
// coordinates of points. Each such group is staged by one transposition, not a strided copy apiece.
#pragma once

#include "cpu/staging.h"

namespace fuse::cpu {

struct Seat {
  short leader;  // the operand whose stage holds this one: the lowest of its group
  short plane;   // how many elements it lies above the leader
  short planes;  // for a leader, how many it stages
};

struct Weave {
  Seat seats[max_operands];

  // The outputs of a `stepped` launch may be written in different passes, so they stay apart.
  void find(const Operand* operands, int count, const Axis* axes, const u64* args, bool stepped) {
    u64 waiting = 0;
    for (int i = 0; i < count; ++i) {
      seats[i] = {short(i), 0, 1};
      const Operand& operand = operands[i];
      const bool apart = operand.role == Operand::output && stepped && !operand.per_row;
      if (operand.role == Operand::index || operand.uniform || apart) continue;
      waiting |= u64(axes[operand.axes].stride > operand.size) << i;
    }
    while (waiting) {
      int leader = __builtin_ctzll(waiting);
      for (int i = leader; i < count; ++i) {
        if (waiting >> i & 1 && args[i] < args[leader]) leader = i;
      }
      waiting &= ~(1ull << leader);
      const Operand& first = operands[leader];
      // Only an unbroken run, since what lies between two outputs is not ours to write.
      for (short& planes = seats[leader].planes; planes * first.size < axes[first.axes].stride;) {
        const u64 next = args[leader] + planes * first.size;
        int i = 0;
        for (; i < count; ++i) {
          if (waiting >> i & 1 && args[i] == next && alike(first, operands[i], axes)) break;
        }
        if (i == count) break;
        waiting &= ~(1ull << i);
        seats[i] = {short(leader), planes++, 1};
      }
    }
  }

  static bool alike(const Operand& a, const Operand& b, const Axis* axes) {
    return a.role == b.role && a.size == b.size && a.per_row == b.per_row &&
           a.lane_rank == b.lane_rank && a.line_rank == b.line_rank &&
           !memcmp(axes + a.axes, axes + b.axes, (a.lane_rank + a.line_rank) * sizeof(Axis));
  }
};

}  // namespace fuse::cpu
