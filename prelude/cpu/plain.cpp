// The plain kernel: it stands in for any compiled one, on the same tiles, by calling a ready-made
// loop for each statement. It takes a tile a chunk at a time, so that values stay in the L1 cache.
#include "cpu/copy.h"
#include "cpu/grid.h"
#include "cpu/plain_calls.h"

namespace fuse::plain {

using cpu::min;

// As packed by backends/cpu/plain.py, which says what each kind does.
struct Instruction {
  enum : i64 {
    scalar,
    field,
    load,
    origin,
    apply,
    store,
    gather,
    scatter,
    report,
    widen,
    start,
    pass,
    end,
    add,
    scan,
    result,
    combine,
  } kind;
  i64 out, x, y, z;  // numbers of values
  i64 place;         // an operand's slot, an accumulator's number, or an offset into the arguments
  i64 size;          // of an element
  const void* code;  // a Loop, a Reducer or a Scan
};

struct Program {
  i64 width, across;  // these three are the blueprint's
  u64 uniform;
  i64 unit;                       // a line of a chunk is padded to a multiple of this many lanes
  i64 chunk;                      // the most elements that a value holds
  i64 accumulators, state_bytes;  // the room for each
  // Offsets into the workspace, which starts with a Span for each value.
  i64 reducers, states;
  i64 value_count, scalar_count, instruction_count;

  const i64* homes() const { return (const i64*)(this + 1); }  // where each value is computed
  const Instruction* first() const { return (const Instruction*)(homes() + value_count); }
};

inline i64 rounded_up(i64 x, i64 unit) { return (x + unit - 1) & -unit; }

// Calls `f` with a value of a type that has `size` bytes.
template <class F>
FUSE_FN void by_size(i64 size, F f) {
  size == 8   ? f(u64{})
  : size == 4 ? f(u32{})
  : size == 1 ? f(u8{})
  : size == 2 ? f(u16{})
              : f(c128{});
}

// Fills `loop_lanes` of each line with one element.
static void repeat(char* to, i64 to_step, const char* from, i64 from_step, i64 lines, i64 size) {
  by_size(size, [&](auto type) FUSE_INLINE {
    using T = decltype(type);
    for (i64 line = 0; line < lines; ++line, to += to_step, from += from_step) {
      const T x = cpu::get<T>(from);
      if constexpr (is_complex<T>) {
        for (int i = 0; i < loop_lanes; ++i) cpu::put(to + i * sizeof x, x);
      } else {
        constexpr int lanes = sizeof x == 8 ? loop_lanes / 2 : loop_lanes;
        const auto part = target::Part<T, lanes>{} + x;
        for (int i = 0; i < loop_lanes; i += lanes) cpu::put(to + i * sizeof x, part);
      }
    }
  });
}

// Lanes and lines of the tile.
struct Region {
  i64 lane, length, line, lines;
};

// Rows are taken a group at a time. Outside a pass, a value is one line with a lane for each row of
// the group. An elementwise kernel is one pass along its lines.
class Machine {
 public:
  Machine(const char* arguments, const Grid& tile)
      : args(arguments),
        grid(tile),
        program(*(const Program*)tile.program),
        values((Span*)tile.workspace),
        reducers((const Reducer**)(tile.workspace + program.reducers)),
        across(program.across),
        width(program.width) {}

  void run() {
    const Instruction* const body = program.first() + program.scalar_count;
    for (const Instruction* it = program.first(); it < body; ++it) {
      values[it->out] = it->kind == Instruction::field ? Span{(char*)args + it->place, 0, 0}
                                                       : repeated(*it, args + it->place, 0, 1);
    }
    const i64 all = across ? grid.length : grid.lines;
    // Across rows, several lines at a time spare most of the work of reaching the accumulators.
    const i64 most = across
                         ? program.chunk / min(grid.lines ? grid.lines : 1, 8) & -64
                         : program.chunk / rounded_up(grid.length ? grid.length : 1, program.unit);
    const i64 group = most ? most : across ? 64 : 1;
    for (first_row = 0; first_row < all; first_row += group) {
      rows = min(group, all - first_row);
      run_group(body, program.first() + program.instruction_count);
    }
  }

 private:
  void run_group(const Instruction* it, const Instruction* const end) {
    state_count = across ? (rows + width - 1) / width : rows;
    state_step = grid.state ? grid.state_step : program.accumulators * program.state_bytes;
    states = grid.state ? grid.state + (across ? first_row / width : first_row) * state_step
                        : grid.workspace + program.states;
    for (int passes = 0, earlier = 0, started = 0; it < end; ++it) {
      const bool finished = grid.state && passes < grid.pass;
      if (it->kind == Instruction::start) {
        reducers[started++] = (const Reducer*)it->code;
        if (finished || (grid.state && !grid.describe)) continue;
        for (i64 i = 0; i < state_count; ++i)
          reducers[it->place]->start(state(i, it->place), width);
      } else if (it->kind == Instruction::pass) {
        if (!finished) run_pass(it + 1);
        if (!finished && grid.state) return describe(it->place, earlier, started);
        for (; earlier < started; ++earlier) {
          for (i64 i = 0; i < rows && !across && !finished; ++i) {
            reducers[earlier]->fold(state(i, earlier), width);
          }
        }
        ++passes, it += it->size;
      } else {
        enter({across ? first_row : 0, rows, 0, 1}, false);
        execute(*it);
      }
    }
  }

  void describe(u64 uses, int first, int end) const {
    Pass* const about = grid.describe;
    if (!about) return;
    *about = {true, uses, end * program.state_bytes, end - first, about->accumulators};
    for (int i = first; i < end; ++i) {
      about->accumulators[i - first] = {i * program.state_bytes, reducers[i]->merge,
                                        reducers[i]->fold};
    }
  }

  void run_pass(const Instruction* const first) {
    const i64 extent = across ? grid.lines : grid.length;
    const i64 most = across ? program.chunk / rounded_up(rows, program.unit) : program.chunk;
    for (i64 done = 0; done < extent; done += most) {
      const i64 count = min(most, extent - done);
      enter(across ? Region{first_row, rows, done, count} : Region{done, count, first_row, rows},
            true);
      for (const Instruction* it = first; it->kind != Instruction::end; ++it) {
        execute(*it);
        // Only a scan's input counts towards its totals, and `z` marks the last scan.
        if (grid.totals_only && it->kind == Instruction::scan && it->z) break;
      }
    }
  }

  FUSE_FN void enter(Region region, bool is_pass) {
    at = region, in_pass = is_pass, pitch = rounded_up(region.length, program.unit);
  }

  FUSE_FN void execute(const Instruction& it) {
    if (it.kind != Instruction::apply) return execute_other(it);
    // The last value of a pass goes straight to its output, unless its padding would too.
    const bool direct = it.place >= 0 && pitch == at.length;
    values[it.out] = direct ? operand(it.place, it.size) : home(it);
    ((Loop)it.code)(values[it.out], values[it.x], values[it.y], values[it.z], pitch, at.lines);
  }

  FUSE_NOINLINE void execute_other(const Instruction& it) {
    switch (it.kind) {
      case Instruction::load:
        values[it.out] = load(it);
        break;
      case Instruction::origin:
        values[it.out] = repeated(it, (const char*)(grid.origin + it.place), 0, 1);
        break;
      case Instruction::widen:
        values[it.out] = widen(it);
        break;
      case Instruction::store:
        return store(it);
      case Instruction::gather:
        return gather(it);
      case Instruction::scatter:
        return scatter(it);
      case Instruction::combine:
        return ((Loop)it.code)({table<char>(it), 0, 0}, values[it.x], values[it.y], values[it.z],
                               at.length, at.lines);
      case Instruction::report:
        return report(it);
      case Instruction::add:
        return add(it);
      case Instruction::scan:
        return scan(it);
      default:
        return result(it);
    }
  }

  FUSE_FN Span home(const Instruction& it) const {
    return {grid.workspace + program.homes()[it.out], pitch * it.size, -1};
  }

  FUSE_FN Span operand(i64 slot, i64 size) const {
    return {grid.pointer[slot] + at.line * grid.step[slot] + at.lane * size, grid.step[slot], -1};
  }

  FUSE_FN char* state(i64 index, i64 accumulator) const {
    return states + index * state_step + accumulator * program.state_bytes;
  }

  // The value that has one element for each line.
  Span repeated(const Instruction& it, const char* from, i64 step, i64 lines) const {
    const Span to{grid.workspace + program.homes()[it.out], step ? loop_lanes * it.size : 0, 0};
    repeat(to.data, to.step, from, step, step ? lines : 1, it.size);
    return to;
  }

  // Padding repeats the last element, as leftovers could send a functor down a slow path.
  Span padded(const Instruction& it, const Span& from) const {
    const i64 lines = from.step ? at.lines : 1, size = it.size;
    Span to = home(it);
    for (i64 lane = at.length & -loop_lanes; lane < pitch; lane += loop_lanes) {
      repeat(to.data + lane * size, to.step, from.data + (at.length - 1) * size, from.step, lines,
             size);
    }
    cpu::copy_rows({to.data, to.step, size}, {from.data, from.step, size}, lines, at.length * size);
    if (!from.step) to.step = 0;
    return to;
  }

  Span load(const Instruction& it) const {
    const i64 slot = it.place, step = grid.step[slot];
    if (!in_pass && !across) {
      const Span to = home(it);
      const char* const from = grid.pointer[slot] + first_row * step;
      by_size(it.size, [&](auto x) FUSE_INLINE {
        for (i64 i = 0; i < pitch; ++i) {
          cpu::put(to.data + i * sizeof x, cpu::get<decltype(x)>(from + min(i, rows - 1) * step));
        }
      });
      return to;
    }
    if (program.uniform >> slot & 1 || !grid.along[slot]) {
      return repeated(it, grid.pointer[slot] + at.line * step, step, at.lines);
    }
    const Span from = operand(slot, it.size);
    return at.lane + pitch <= grid.last + width ? from : padded(it, from);
  }

  // A value of each row, as a pass sees it.
  Span widen(const Instruction& it) const {
    const Span from = values[it.x];
    if (!across || !from.along) return repeated(it, from.data, it.size & from.along, rows);
    const Span to{home(it).data, 0, -1};
    __builtin_memcpy(to.data, from.data, pitch * it.size);
    return to;
  }

  void store(const Instruction& it) const {
    const Span from = values[it.x];
    const i64 size = it.size, step = grid.step[it.place];
    cpu::Strided to{operand(it.place, size).data, step, size};
    if (!in_pass && !across) to = {grid.pointer[it.place] + first_row * step, 0, step};
    if (to.data == from.data) return;
    cpu::copy_for(size)(to, {from.data, from.step, size & from.along}, at.lines, at.length,
                        nullptr);
  }

  template <class T>
  static FUSE_FN T element(const Span& span, i64 line, i64 lane) {
    return cpu::get<T>(span.at(line, lane * sizeof(T)));
  }

  template <class T>
  FUSE_FN T* table(const Instruction& it) const {
    return cpu::get<T*>(args + it.place);
  }

  void gather(const Instruction& it) const {
    const Span to = values[it.out] = home(it), offsets = values[it.x];
    by_size(it.size, [&, length = at.length, end = pitch](auto x) FUSE_INLINE {
      const char* const from = table<char>(it);
      for (i64 line = 0; line < at.lines; ++line) {
        for (i64 i = 0; i < end; ++i) {
          const i64 offset = element<i64>(offsets, line, min(i, length - 1));
          cpu::put(to.at(line, i * sizeof x), cpu::get<decltype(x)>(from + offset * i64(sizeof x)));
        }
      }
    });
  }

  void scatter(const Instruction& it) const {
    const Span offsets = values[it.x], from = values[it.y], mask = values[it.z];
    by_size(it.size, [&, length = at.length](auto spare) FUSE_INLINE {
      char* const to = table<char>(it);
      for (i64 line = 0; line < at.lines; ++line) {
        for (i64 i = 0; i < length; ++i) {
          const u64 offset = element<u64>(offsets, line, i) * sizeof spare;
          char* const places[] = {(char*)&spare, (char*)(u64(to) + offset)};  // spares a branch
          cpu::put(places[element<u8>(mask, line, i) != 0],
                   element<decltype(spare)>(from, line, i));
        }
      }
    });
  }

  void report(const Instruction& it) const {
    const Span mask = values[it.x];
    u64 failed = 0;
    for (i64 line = 0; line < at.lines; ++line) {
      i64 i = 0;
      for (; i + 4 <= at.length; i += 4) failed |= cpu::get<u32>(mask.at(line, i));
      for (; i < at.length; ++i) failed |= element<u8>(mask, line, i);
    }
    if (failed) *table<volatile i32>(it) = 1;
  }

  // Across rows, the lanes of one accumulator.
  FUSE_FN Span columns(const Span& span, i64 index, i64 size) const {
    return {span.at(0, index * width * size), span.step, span.along};
  }

  // Along rows, one row as a line for each vector.
  FUSE_FN Span vectors(const Span& span, i64 row, i64 size) const {
    return {span.at(row, 0), width * size & span.along, span.along};
  }

  FUSE_FN i64 lanes_of(i64 index) const { return min(width, pitch - index * width); }

  void add(const Instruction& it) {
    const auto take = reducers[it.place]->add;
    const Span x = values[it.x], position = values[it.y];
    const i64 whole = at.length / width, left = at.length - whole * width, size = it.size;
    for (i64 i = 0; i < state_count; ++i) {
      char* const own = state(i, it.place);
      if (across) {
        take(own, 0, lanes_of(i), columns(x, i, size), columns(position, i, 8), at.lines);
        continue;
      }
      take(own, 0, width, vectors(x, i, size), vectors(position, i, 8), whole);
      if (!left) continue;
      // A ragged end goes to the lanes where a compiled kernel's last vector would have it.
      const i64 low = at.lane + whole * width - grid.last;
      auto shifted = [&](const Span& span, i64 bytes, char* to) {
        if (!span.along) return vectors(span, i, bytes);
        __builtin_memset(to, 0, width * bytes);
        cpu::copy_bytes(to + low * bytes, span.at(i, whole * width * bytes), left * bytes);
        return Span{to, 0, -1};
      };
      const Span tail = shifted(x, size, spare[0]);
      take(own, low, low + left, tail, it.y == it.x ? tail : shifted(position, 8, spare[1]), 1);
    }
  }

  void scan(const Instruction& it) {
    const Span out = values[it.out] = home(it), x = values[it.x];
    if (grid.totals_only) return add(it);
    const i64 size = it.size, count = (at.length + width - 1) / width;
    for (i64 i = 0; i < state_count; ++i) {
      char* const own = state(i, it.place);
      if (across) {
        ((Scan)it.code)(own, lanes_of(i), true, columns(out, i, size), columns(x, i, size),
                        at.lines);
      } else {
        ((Scan)it.code)(own, width, false, vectors(out, i, size), vectors(x, i, size), count);
      }
    }
  }

  void result(const Instruction& it) {
    const auto write = reducers[it.place]->result;
    const Span out = values[it.out] = home(it);
    for (i64 i = 0; i < state_count; ++i) {
      // Along rows, each writes a block of equal results, and the next overwrites all but one.
      write(state(i, it.place), across ? lanes_of(i) : block_lanes,
            out.data + i * (across ? width : 1) * it.size);
    }
    const i64 size = it.size;
    for (i64 i = rows; i < pitch; ++i) cpu::copy_bytes(out.data + i * size, out.data, size);
  }

  const char* const args;
  const Grid& grid;
  const Program& program;
  Span* const values;
  const Reducer** const reducers;
  const bool across;
  const i64 width;

  i64 first_row, rows;  // of this group
  char* states;         // the accumulators of each row, or of each vector of rows
  i64 state_count, state_step;
  Region at;
  i64 pitch;  // `at.length` with its padding
  bool in_pass;
  alignas(64) char spare[2][64 * sizeof(c128)];
};

extern "C" FUSE_KERNEL fused_kernel(const char* args, const Grid& grid) {
  Machine(args, grid).run();
}

}  // namespace fuse::plain
