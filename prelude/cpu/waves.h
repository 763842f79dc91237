// Running several steps slab by slab. backends/cpu/waves.py explains the scheme, and packs these.
#pragma once

#include <string.h>

#include "cpu/launch.h"

namespace fuse::cpu {

// One part of a launch. Its operands' steps follow, then its arguments, and then its plan.
struct Strip {
  i64 operand_count, argument_bytes, plan_bytes;
  i64 rows, rows_are_lines;
  double first, pace;  // a row is in the wave that passes `first + row * pace`

  const i64* steps() const { return (const i64*)(this + 1); }
  const u64* args() const { return (const u64*)(steps() + operand_count); }
  Plan* plan() const { return (Plan*)((const char*)args() + argument_bytes); }
  Strip* next() const { return (Strip*)((char*)plan() + plan_bytes); }

  i64 rows_before(double place) const {
    if (place <= first) return 0;
    return place > first + pace * (rows - 1) ? rows : min(i64((place - first) / pace) + 1, rows);
  }

  // Runs some of its rows, by a plan that is shortened for as long as that takes.
  template <class Call>
  Outcome run(Call& call, i64 low, i64 high) const {
    u64 own[512 + max_operands];
    memcpy(own, args(), argument_bytes);
    for (i64 i = 0; i < operand_count; ++i) own[i] += u64(low) * steps()[i];
    Plan& part = *plan();
    const Plan whole = part;
    Direction& along = rows_are_lines ? part.lines : part.lanes;
    along.extent = along.extent / rows * (high - low);
    const i64 unit = rows_are_lines ? 1 : 64, blocks = 2 * python.cores;
    along.block = min(along.block, ceil_div(along.extent, blocks * unit) * unit);
    part.threads = part.threads * (high - low) / rows + 1;
    const Outcome outcome = call.run(part, own);
    part = whole;
    return outcome;
  }
};

// Steps that go over memory together, in waves of `slab`; or if that is zero, one step by itself.
struct WavePass {
  i64 strip_count;
  double slab;

  // Gives what follows it in the script.
  template <class Call>
  WavePass* run(Call& call, Outcome& outcome) {
    double last = 0;
    Strip* end = (Strip*)(this + 1);
    for (i64 left = strip_count; left; --left, end = end->next()) {
      // The steps after it have been promised its results, so it cannot be stopped.
      end->plan()->interruptible = false;
      if (slab) end->plan()->stream = false;
      const double reach = end->first + end->pace * end->rows;
      last = reach > last ? reach : last;
    }
    for (i64 wave = 0; wave == 0 || (slab && wave * slab <= last); ++wave) {
      for (Strip* strip = (Strip*)(this + 1); strip != end && !outcome; strip = strip->next()) {
        const i64 low = wave ? strip->rows_before(wave * slab) : 0;
        const i64 high = slab ? strip->rows_before((wave + 1) * slab) : strip->rows;
        if (high > low) outcome = strip->run(call, low, high);
      }
    }
    return (WavePass*)end;
  }
};

}  // namespace fuse::cpu
