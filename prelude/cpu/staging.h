// How the CPU's runtime presents an operand to a kernel: as it lies if it is contiguous along the
// lanes, and otherwise through a buffer small enough to stay in the cache.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "cpu/grid.h"
#include "cpu/copy.h"

namespace fuse::cpu {

inline i64 ceil_div(i64 x, i64 y) { return (x + y - 1) / y; }

struct Range {
  i64 first, count;

  i64 end() const { return first + count; }
};

// Memory aligned to a cache line. Growing it loses its contents.
struct Buffer {
  void* block = nullptr;
  char* data = nullptr;
  i64 size = 0;

  ~Buffer() { free(block); }

  bool reserve(i64 bytes) {
    if (data && bytes <= size) return true;
    free(block);
    block = malloc(bytes + 64);
    data = block ? (char*)((u64(block) + 63) & -64) : nullptr;
    size = bytes;
    return block;
  }
};

struct Axis {
  i64 extent, stride;
};

// Where a position in a group of axes lies.
struct Spot {
  u64 offset;
  i64 column, row, sheet;  // along the three fastest axes
  i64 phase;               // equal for positions from which on the offsets are the same
};

// Axes counted through as one, fastest first.
struct Axes {
  const Axis* axis;
  i64 rank;

  FUSE_FN Spot locate(i64 position) const {
    if (rank > 1) return unravel(position);
    return {u64(position) * axis->stride, position, 0, 0, axis->stride ? position : 0};
  }

  FUSE_NOINLINE Spot unravel(i64 position) const {
    Spot spot{0, 0, 0, 0, position};
    for (i64 i = 0, period = 1; i < rank; period *= axis[i++].extent) {
      i64 index = position;
      if (i + 1 < rank) {
        position /= axis[i].extent;
        index -= position * axis[i].extent;
      } else if (axis[i].stride == 0) {
        spot.phase -= index * period;
      }
      spot.offset += u64(index) * axis[i].stride;
      if (i < 3) (i == 2 ? spot.sheet : i ? spot.row : spot.column) = index;
    }
    return spot;
  }

  bool is_straight(const Spot& spot, i64 count) const {
    return spot.column + count <= axis[0].extent;
  }
};

// As packed by backends/cpu/plan.py.
struct Operand {
  enum : i64 { input, output, index } role;
  i64 size, per_row;
  i64 uniform;                     // one value serves all lanes
  i64 axes, lane_rank, line_rank;  // where its axes start in the plan's list, and how many
  const Shuffler* shuffler;        // null if it would be no help
};

class Stage {
 public:
  // With several `woven` planes, it also stages the operands that follow this one in memory.
  // An input that is the same all along a line is staged as `vector` lanes, unless that is zero.
  Stage(const Operand& spec, const Axis* axes, u64 start, i64 woven, i64 vector, bool streams)
      : operand(spec),
        lane_axes{axes + spec.axes, spec.lane_rank},
        line_axes{axes + spec.axes + spec.lane_rank, spec.line_rank},
        base(start),
        planes(woven),
        width(vector),
        stream(streams) {}

  const Operand& operand;
  bool staged = false, repeats = false;
  char* pointer;
  i64 step, plane_bytes = 0;
  u64 origin = 0;  // an index is staged less this, so that one tile's values serve the next

  // Sets `pointer` and `step` for a tile whose lines are to be `padded` long.
  bool open(Range tile_lanes, Range tile_lines, i64 padded) {
    lanes = tile_lanes, lines = tile_lines;
    if (operand.uniform) lanes = {0, padded = 1};
    const Spot lane = lane_axes.locate(lanes.first), line = line_axes.locate(lines.first);
    const bool straight_lanes = lane_axes.is_straight(lane, lanes.count);
    const bool straight_lines = line_axes.is_straight(line, lines.count);
    const bool contiguous = straight_lanes && lane_axes.axis->stride == operand.size;
    address = base + lane.offset + line.offset;
    staged = operand.role == Operand::index || !straight_lines ||
             !(operand.uniform || (contiguous && padded == lanes.count));
    repeats = false;
    if (!staged) {
      pointer = (char*)address, step = line_axes.axis->stride;
      return true;
    }

    repeats = width && straight_lanes && !lane_axes.axis->stride && !operand.uniform &&
              operand.role != Operand::output;
    if (repeats) lanes.count = padded = width;
    if (straight_lines && line_axes.axis->stride == 0) lines.count = 1;
    pitch = padded * operand.size;
    if (pitch % 512 == 0) pitch += 64;  // or a column would fall into few sets of the cache
    if (operand.role == Operand::index) origin = address;
    const Contents wanted{address - origin,
                          straight_lanes ? -1 : lane.phase,
                          straight_lines ? -1 : line.phase,
                          lanes.count,
                          lines.count,
                          padded};
    plane_bytes = pitch * lines.count;
    if (!buffer.reserve(plane_bytes * planes)) return false;
    pointer = buffer.data, step = lines.count == 1 ? 0 : pitch;
    if (operand.role == Operand::output || !memcmp(&wanted, &held, sizeof held)) return true;
    held = wanted;
    repeats ? repeat() : transfer();
    if (padded > lanes.count) {
      char* end = buffer.data + lanes.count * operand.size;
      copy_for(operand.size)({end, pitch, operand.size}, {end - operand.size, pitch, 0},
                             lines.count * planes, padded - lanes.count, nullptr);
    }
    return true;
  }

  // What a kernel should prefetch, counted from its operand. Staging and computing take turns, so
  // memory would be idle half the time if the kernel did not fetch the next tile's source.
  i64 fetch_distance(i64 plane) const {
    if (!staged) {
      const i64 line = lanes.count * operand.size;  // past a short one may lie what is not wanted
      return line < lookahead && lines.count > 1 ? ceil_div(lookahead, line) * step : lookahead;
    }
    const i64 stride = lane_axes.axis->stride, bytes = lanes.count * operand.size;
    const bool dense = (stride < 0 ? -stride : stride) == planes * lines.count * operand.size;
    if (!dense || operand.role != Operand::input) return 0;
    const u64 next = address + lanes.count * stride * (stride < 0 ? 2 : 1);
    return next + plane * bytes - u64(buffer.data + plane * plane_bytes);
  }

  // The source of the next tile, if this one is a line of an input that is picked from all through
  // a stretch of memory. Otherwise its size is zero.
  Leader next_source() const {
    const i64 stride = lane_axes.axis->stride, size = stride < 0 ? -stride : stride;
    const bool picked = staged && size <= 64 * planes;
    if (!picked || operand.role != Operand::input) return {};
    return {address + lanes.count * stride * (stride < 0 ? 2 : 1), 0, size};
  }

  // How far the operand moves from the open tile to the one that is `count` lines on.
  i64 distance_to(i64 count) const {
    return line_axes.locate(lines.first + count).offset - line_axes.locate(lines.first).offset;
  }

  // Moves the tile into the buffer, or out of it for an output.
  FUSE_NOINLINE void transfer() {
    const Axis column = lane_axes.axis[0], across = line_axes.axis[0];
    const Axis row = lane_axes.rank > 1 ? lane_axes.axis[1] : Axis{1, 0};
    for (i64 done_lines = 0, line_count; done_lines < lines.count; done_lines += line_count) {
      const Spot line = line_axes.locate(lines.first + done_lines);
      line_count = min(lines.count - done_lines, across.extent - line.column);
      for (i64 done = 0, rows, columns; done < lanes.count; done += rows * columns) {
        const Spot lane = lane_axes.locate(lanes.first + done);
        const i64 left = lanes.count - done;
        columns = min(left, column.extent - lane.column);
        rows = columns < column.extent ? 1 : min(left / columns, row.extent - lane.row);
        char* near = buffer.data + done_lines * pitch + done * operand.size;
        const u64 far = base + line.offset + lane.offset - origin;
        // Of the block's three axes, the shorter outer one is looped over here.
        const i64 row_bytes = columns * operand.size;
        const i64 area = rows * columns;
        if (lane_axes.rank > 2 && area == row.extent * column.extent && area <= 32 &&
            line_count == 1) {
          // Two tiny axes, as when pixels are repeated: the third is the one to go along.
          const Axis sheet = lane_axes.axis[2];
          const i64 sheets = min(left / area, sheet.extent - lane.sheet);
          for (i64 i = 0; i < rows; ++i) {
            move(near + i * row_bytes, area * operand.size, far + u64(i) * row.stride, sheet.stride,
                 sheets, columns);
          }
          rows *= sheets;
        } else if (rows <= line_count) {
          for (i64 i = 0; i < rows; ++i) {
            move(near + i * row_bytes, pitch, far + u64(i) * row.stride, across.stride, line_count,
                 columns);
          }
        } else {
          for (i64 i = 0; i < line_count; ++i) {
            move(near + i * pitch, row_bytes, far + u64(i) * across.stride, row.stride, rows,
                 columns);
          }
        }
      }
    }
  }

 private:
  struct Contents {
    u64 address;
    i64 lane_phase, line_phase, lanes, lines, padded;
  };

  FUSE_NOINLINE void repeat() {
    const Axis across = line_axes.axis[0];
    const u64 start = base + lane_axes.locate(lanes.first).offset - origin;
    for (i64 done = 0, count; done < lines.count; done += count) {
      const Spot line = line_axes.locate(lines.first + done);
      count = min(lines.count - done, across.extent - line.column);
      move(buffer.data + done * pitch, pitch, start + line.offset, across.stride, count, width);
    }
  }

  FUSE_NOINLINE void move(char* near, i64 near_step, u64 far, i64 far_step, i64 rows, i64 columns) {
    const i64 stride = lane_axes.axis->stride;
    if (operand.role == Operand::index) {
      return write_indices(near, near_step, far, far_step, stride, rows, columns);
    }
    const Strided mine{near, near_step, operand.size}, theirs{(char*)far, far_step, stride};
    if (planes == 1) return exchange(mine, theirs, rows, columns);
    const bool out = operand.role == Operand::output;
    const bool dense = operand.shuffler && stride == planes * operand.size;
    if (const Weaver weave = dense ? operand.shuffler->weaver[out](planes, columns) : nullptr) {
      for (i64 i = 0; i < rows; ++i) {
        weave(mine.at(i, 0), plane_bytes, theirs.at(i, 0), columns, stream);
      }
      return;
    }
    if (columns < 8 && rows > columns) {
      for (i64 i = 0; i < columns; ++i) {
        exchange({mine.at(0, i), plane_bytes, near_step}, {theirs.at(0, i), operand.size, far_step},
                 planes, rows);
      }
      return;
    }
    for (i64 i = 0; i < rows; ++i) {
      exchange({mine.at(i, 0), plane_bytes, operand.size}, {theirs.at(i, 0), operand.size, stride},
               planes, columns);
    }
  }

  FUSE_NOINLINE void exchange(Strided mine, Strided theirs, i64 rows, i64 columns) const {
    const bool out = operand.role == Operand::output;
    theirs.stream = stream;
    copy_for(operand.size)(out ? theirs : mine, out ? mine : theirs, rows, columns,
                           operand.shuffler);
  }

  const Axes lane_axes, line_axes;
  const u64 base;
  u64 address;  // of the tile
  const i64 planes, width;
  const bool stream;
  Range lanes, lines;
  i64 pitch;
  Buffer buffer;
  Contents held{};
};

}  // namespace fuse::cpu
