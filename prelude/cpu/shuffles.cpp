// Quick transposes, reversals and other strided copies of elements of FUSE_ELEMENT_BYTES. They are
// slow to compile, so each size is a library of its own, built when a launch first needs it.
#include "cpu/copy.h"
#include "cpu/grid.h"

namespace fuse::cpu {

// The address need not exist.
FUSE_FN void prefetch(const char* pointer, i64 distance) {
  __builtin_prefetch((const void*)(u64(pointer) + distance), 0, 2);
}

// These work 16 bytes at a time: a size that every processor shuffles well.
template <class T>
struct Shuffles {
  static constexpr int size = sizeof(T), lanes = 16 / size;
  using Part = target::Part<T, lanes>;
  static constexpr Count<lanes> each_lane{};
  // Two such parts go through the halves of a wide register together.
  static constexpr int squares = FUSE_VECTOR_BYTES > 16 ? 2 : 1, wide_lanes = squares * lanes;
  using Wide = target::Part<T, wide_lanes>;

  // Within each 16 bytes.
  template <int First, class P, int... I>
  static FUSE_FN P interleave(P x, P y, Indices<I...>) {
    constexpr int count = sizeof...(I);
    return __builtin_shufflevector(x, y,
                                   (I / lanes * lanes + First + I % lanes / 2 + I % 2 * count)...);
  }

  // The start of one column, or of two that are `lanes` apart.
  template <int... I>
  static FUSE_FN auto columns_at(Strided from, Indices<I...>) {
    if constexpr (sizeof...(I) == lanes) {
      return get<Part>(from.data);
    } else {
      return __builtin_shufflevector(get<Part>(from.data), get<Part>(from.at(0, lanes)), I...);
    }
  }

  template <int First, int Step, int Repeats, int... I>
  static FUSE_FN Part pick(Part x, Part y, Indices<I...>) {
    return __builtin_shufflevector(x, y, ((First + I * Step) / Repeats)...);
  }

  template <int Squares, int... I>
  static FUSE_FN void transpose_squares(Strided to, Strided from, Indices<I...>) {
    constexpr Count<Squares * lanes> each{};
    struct {
      target::Part<T, Squares * lanes> part[lanes];
    } square{{columns_at(from.from(0, I), each)...}};
    _Pragma("GCC unroll 4") for (int round = 1; round < lanes; round *= 2) {
      square = {{interleave<I % 2 * lanes / 2>(square.part[I / 2], square.part[(I + lanes) / 2],
                                               each)...}};
    }
    (put(to.at(I, 0), square.part[I]), ...);
  }

  // `to` is contiguous along a row, and `from` down a column.
  template <int Squares = squares>
  static FUSE_NOINLINE void transpose(Strided to, Strided from, i64 rows, i64 columns) {
    constexpr int wide = Squares * lanes, ahead = wide < 16 ? 16 : wide;
    if (columns < wide) return transpose<1>(to, from, rows, columns);
    // Short columns lie close together, and may be fetched further ahead.
    const i64 distance = u64(from.inner) < 128 ? lookahead : ahead * from.inner;
    // The last squares overlap those before them.
    for (i64 next = 0; next < columns; next += wide) {
      const i64 column = min(next, columns - wide);
      for (i64 row = 0; row < rows; row += lanes) {
        if (row % (4 * lanes) == 0) {  // past the last column, these are the next tile's
          for (int i = 0; i < wide; ++i) prefetch(from.at(row, column + i), distance);
        }
        const i64 top = min(row, rows - lanes);
        transpose_squares<Squares>(to.from(top, column), from.from(top, column), each_lane);
      }
    }
  }

  // Where lane `lane` of part `part` is found, among K parts in the other arrangement.
  template <int K, bool Weaves>
  static constexpr int source_of(int part, int lane) {
    const int woven = Weaves ? part * lanes + lane : lane * K + part;
    return Weaves ? woven % K * lanes + woven / K : woven;
  }

  // One part of the other arrangement, made by taking in parts `Next` onwards one at a time.
  template <int K, bool Weaves, int Wanted, int Next, class P, int... I>
  static FUSE_FN P rearranged(P sofar, const P* parts, Indices<I...> each) {
    if constexpr (Next == K) {
      return sofar;
    } else {
      constexpr auto choice = [](int i) {
        const int source = source_of<K, Weaves>(Wanted, i % lanes), part = source / lanes;
        const int lane = i / lanes * lanes + source % lanes;
        return part > Next ? -1 : part == Next ? int(sizeof...(I)) + lane : Next == 1 ? lane : i;
      };
      P more = __builtin_shufflevector(sofar, parts[Next], choice(I)...);
      return rearranged<K, Weaves, Wanted, Next + 1>(more, parts, each);
    }
  }

  // Between K rows and their elements in turn, which are too few for a square. `count` is at least
  // `wide_lanes`.
  template <bool Weaves, int... J>
  static FUSE_NOINLINE void weave(char* rows, i64 step, char* woven, i64 count, bool stream) {
    constexpr int K = sizeof...(J);
    constexpr Count<wide_lanes> each{};
    stream &= u64(woven) % 16 == 0;
    for (i64 next = 0; next < count; next += wide_lanes) {
      const i64 first = min(next, count - wide_lanes);
      char* mixed = woven + first * K * size;
      if constexpr (Weaves) {
        const Wide parts[] = {get<Wide>(rows + J * step + first * size)...};
        const Wide result[] = {rearranged<K, true, J, 1>(parts[0], parts, each)...};
        auto store = [&](int half, int j, Part x) FUSE_INLINE {
          char* place = mixed + 16 * (half * K + j);
          if (stream && first == next) return target::stream(place, x);
          put(place, x);
        };
        (store(0, J, target::slice<Part, 0>(result[J])), ...);
        if constexpr (squares > 1) (store(1, J, target::slice<Part, 16>(result[J])), ...);
      } else {
        for (unsigned at = 0; at < K * sizeof(Wide); at += 64) prefetch(mixed, lookahead + at);
        const Wide parts[] = {columns_at({mixed + 16 * J, 0, K * size}, each)...};
        (put(rows + J * step + first * size, rearranged<K, false, J, 1>(parts[0], parts, each)),
         ...);
      }
    }
  }

  template <bool Weaves>
  static Weaver weaver(i64 ways, i64 count) {
    return count < wide_lanes ? nullptr
           : ways == 2        ? weave<Weaves, 0, 1>
           : ways == 3        ? weave<Weaves, 0, 1, 2>
           : ways == 4        ? weave<Weaves, 0, 1, 2, 3>
                              : nullptr;
  }

  template <bool Weaves>
  static bool try_weave(Strided rows, Strided woven, i64 ways, i64 count) {
    if (rows.inner != size || woven.outer != size || woven.inner != ways * size) return false;
    const Weaver chosen = weaver<Weaves>(ways, count);
    if (chosen) chosen(rows.data, rows.outer, woven.data, count, woven.stream);
    return chosen;
  }

  // These do the start of a row, and return how many elements that was.
  static i64 reverse(char* to, const char* from, i64 count) {
    for (i64 i = 0; i + lanes <= count; i += lanes) {
      Part x = get<Part>(from - (i + lanes - 1) * size);
      put(to + i * size, pick<lanes - 1, -1, 1>(x, x, each_lane));
    }
    return count & -lanes;
  }

  static i64 alternate(char* to, const char* from, i64 count) {
    i64 i = 0;
    for (; i + lanes < count; i += lanes) {  // the gap after the last element may not be memory
      const char* pair = from + 2 * i * size;
      put(to + i * size, pick<0, 2, 1>(get<Part>(pair), get<Part>(pair + 16), each_lane));
    }
    return i;
  }

  template <int... I>
  static i64 repeat(char* to, const char* from, i64 count, Indices<I...>) {
    constexpr int times = sizeof...(I);
    for (i64 i = 0; i + lanes <= count; i += lanes) {
      Part x = get<Part>(from + i * size);
      (put(to + i * times * size + 16 * I, pick<I * lanes, 1, times>(x, x, each_lane)), ...);
    }
    return count & -lanes;
  }

  static bool copy(Strided& to, Strided& from, i64& rows, i64 columns) {
    if (try_weave<false>(to, from, rows, columns) || try_weave<true>(from, to, rows, columns) ||
        try_weave<false>(to.transposed(), from.transposed(), columns, rows) ||
        try_weave<true>(from.transposed(), to.transposed(), columns, rows)) {
      return true;
    }
    if (to.inner == size && from.outer == size && from.inner && rows >= lanes && columns >= lanes) {
      transpose(to, from, rows, columns);
      return true;
    }
    if (from.inner == size && to.outer == size && rows >= lanes && columns >= lanes) {
      transpose(to.transposed(), from.transposed(), columns, rows);
      return true;
    }
    if (to.inner != size) return false;
    if (columns <= 4 && from.inner == 0 && from.outer == size && to.outer == columns * size) {
      i64 done = columns == 2   ? repeat(to.data, from.data, rows, Indices<0, 1>{})
                 : columns == 3 ? repeat(to.data, from.data, rows, Indices<0, 1, 2>{})
                 : columns == 4 ? repeat(to.data, from.data, rows, Count<4>{})
                                : 0;
      to = to.from(done, 0), from = from.from(done, 0), rows -= done;
      return false;
    }
    auto start = from.inner == -size ? reverse : from.inner == 2 * size ? alternate : nullptr;
    if (!start || columns < 8) return false;
    for (i64 row = 0; row < rows; ++row) {
      i64 done = start(to.at(row, 0), from.at(row, 0), columns);
      if (done < columns) copy_each<T>(to.from(row, done), from.from(row, done), 1, columns - done);
    }
    return true;
  }
};

using Chosen = Shuffles<UInt<FUSE_ELEMENT_BYTES>>;

extern "C" __attribute__((visibility("default")))
const Shuffler fuse_shuffler{Chosen::copy, {Chosen::weaver<false>, Chosen::weaver<true>}};

}  // namespace fuse::cpu
