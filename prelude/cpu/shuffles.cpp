// Quick transposes, reversals and other strided copies of elements of FUSE_ELEMENT_BYTES. They are
// slow to compile, so each size is a library of its own, built when a launch first needs it.
#include "cpu/copy.h"
#include "cpu/grid.h"

namespace fuse::cpu {

// The address need not exist.
FUSE_FN void prefetch(const char* pointer, i64 distance) {
  __builtin_prefetch((const void*)(u64(pointer) + distance), 0, 2);
}

// These work on pieces: 16 bytes, which every processor shuffles well, or else whole registers.
template <class T, int PieceBytes>
struct Shuffles {
  static constexpr int size = sizeof(T), piece = PieceBytes / size;
  // Two pieces go through the halves of a wider register together.
  static constexpr int pieces = PieceBytes < FUSE_VECTOR_BYTES ? 2 : 1, wide_lanes = pieces * piece;
  using Piece = target::Part<T, piece>;
  using Wide = target::Part<T, wide_lanes>;
  static constexpr Count<piece> each_lane{};

  // One piece, or two that are `step` bytes apart.
  template <int... I>
  static FUSE_FN auto pieces_at(const char* from, i64 step, Indices<I...>) {
    if constexpr (sizeof...(I) == piece) {
      return get<Piece>(from);
    } else {
      return __builtin_shufflevector(get<Piece>(from), get<Piece>(from + step), I...);
    }
  }

  template <int First, int Step, int Repeats, int... I>
  static FUSE_FN Piece pick(Piece x, Piece y, Indices<I...>) {
    return __builtin_shufflevector(x, y, ((First + I * Step) / Repeats)...);
  }

  // The lanes of one half of each piece of `x`, in turn with those of one half of `y`'s.
  template <int HalfX, int HalfY, class P, int... I>
  static FUSE_FN P zipped(P x, P y, Indices<I...>) {
    constexpr int starts[] = {HalfX * piece / 2, HalfY * piece / 2 + int(sizeof...(I))};
    return __builtin_shufflevector(x, y, (I / piece * piece + I % piece / 2 + starts[I % 2])...);
  }

  // The even or the odd lanes of each piece of `x`, and then those of `y`'s.
  template <int OddX, int OddY, class P, int... I>
  static FUSE_FN P unzipped(P x, P y, Indices<I...>) {
    constexpr int half = piece / 2, starts[] = {OddX, OddY + int(sizeof...(I))};
    return __builtin_shufflevector(x, y,
                                   (I / piece * piece + I % half * 2 + starts[I / half % 2])...);
  }

  template <class P, int K>
  struct Pack {
    P part[K];
  };

  // Riffles K pieces like a pack of cards, once for each bit of a lane's number. That deals their
  // elements out to K rows, whatever K is. `Back` undoes it.
  template <bool Back, class P, int K, int... J>
  static FUSE_FN Pack<P, K> riffled(Pack<P, K> x, Indices<J...>) {
    constexpr Count<sizeof(P) / size> each{};
    _Pragma("GCC unroll 6") for (int round = 1; round < piece; round *= 2) {
      if constexpr (Back) {
        x = {{unzipped<2 * J / K, (2 * J + 1) / K>(x.part[2 * J % K], x.part[(2 * J + 1) % K],
                                                   each)...}};
      } else {
        x = {{zipped<J % 2, (J + K) % 2>(x.part[J / 2], x.part[(J + K) / 2], each)...}};
      }
    }
    return x;
  }

  template <int Squares, int... I>
  static FUSE_FN void transpose_squares(Strided to, Strided from, Indices<I...> each) {
    constexpr Count<Squares * piece> lanes{};
    const Pack<target::Part<T, Squares * piece>, piece> columns{
        {pieces_at(from.at(0, I), piece * from.inner, lanes)...}};
    const auto rows = riffled<false>(columns, each);
    (put(to.at(I, 0), rows.part[I]), ...);
  }

  // `to` is contiguous along a row, and `from` down a column. Each has a piece or more.
  template <int Squares = pieces>
  static FUSE_NOINLINE void transpose(Strided to, Strided from, i64 rows, i64 columns) {
    constexpr int wide = Squares * piece, ahead = wide < 16 ? 16 : wide;
    if (columns < wide) return transpose<1>(to, from, rows, columns);
    // Short columns lie close together, and may be fetched further ahead.
    const i64 distance = u64(from.inner) < 128 ? lookahead : ahead * from.inner;
    // The last squares overlap those before them.
    for (i64 next = 0; next < columns; next += wide) {
      const i64 column = min(next, columns - wide);
      for (i64 row = 0; row < rows; row += piece) {
        if (row % (64 / size) == 0) {  // past the last column, these are the next tile's
          for (int i = 0; i < wide; ++i) prefetch(from.at(row, column + i), distance);
        }
        const i64 top = min(row, rows - piece);
        transpose_squares<Squares>(to.from(top, column), from.from(top, column), each_lane);
      }
    }
  }

  // A square of whole registers must fit in the registers, and in the block.
  static bool try_transpose(Strided to, Strided from, i64 rows, i64 columns) {
    if constexpr (piece <= 16) {
      if (rows >= piece && columns >= piece) return transpose(to, from, rows, columns), true;
    }
    if constexpr (PieceBytes > 16) return Shuffles<T, 16>::try_transpose(to, from, rows, columns);
    return false;
  }

  // Where lane `lane` of piece `part` is found, among K parts in the other arrangement.
  template <int K, bool Weaves>
  static constexpr int source_of(int part, int lane) {
    const int woven = Weaves ? part * piece + lane : lane * K + part;
    return Weaves ? woven % K * piece + woven / K : woven;
  }

  // One part of the other arrangement, made by taking in parts `Next` onwards one at a time.
  template <int K, bool Weaves, int Wanted, int Next, class P, int... I>
  static FUSE_FN P rearranged(P sofar, const P* parts, Indices<I...> each) {
    if constexpr (Next == K) {
      return sofar;
    } else {
      constexpr auto choice = [](int i) {
        const int source = source_of<K, Weaves>(Wanted, i % piece), part = source / piece;
        const int lane = i / piece * piece + source % piece;
        return part > Next ? -1 : part == Next ? int(sizeof...(I)) + lane : Next == 1 ? lane : i;
      };
      P more = __builtin_shufflevector(sofar, parts[Next], choice(I)...);
      return rearranged<K, Weaves, Wanted, Next + 1>(more, parts, each);
    }
  }

  // Few parts are quicker taken in one at a time, and many by riffling.
  template <bool Weaves, int K, int... J>
  static FUSE_FN Pack<Wide, K> exchanged(const Pack<Wide, K>& x, Indices<J...> each) {
    if constexpr (K <= 4) {
      return {{rearranged<K, Weaves, J, 1>(x.part[0], x.part, Count<wide_lanes>{})...}};
    } else {
      return riffled<Weaves>(x, each);
    }
  }

  // Between K rows and their elements in turn. `count` is at least `wide_lanes`.
  template <bool Weaves, int... J>
  static FUSE_NOINLINE void weave(char* rows, i64 step, char* woven, i64 count, bool stream) {
    constexpr int K = sizeof...(J);
    constexpr Indices<J...> each{};
    stream &= u64(woven) % PieceBytes == 0;
    for (i64 next = 0; next < count; next += wide_lanes) {
      const i64 first = min(next, count - wide_lanes);
      char* const mixed = woven + first * K * size;
      char* const own = rows + first * size;
      if constexpr (Weaves) {
        const auto result = exchanged<true>(Pack<Wide, K>{{get<Wide>(own + J * step)...}}, each);
        auto store = [&](int half, int j, Piece x) FUSE_INLINE {
          char* place = mixed + PieceBytes * (half * K + j);
          if (stream && first == next) return target::stream(place, x);
          put(place, x);
        };
        (store(0, J, target::slice<Piece, 0>(result.part[J])), ...);
        if constexpr (pieces > 1) (store(1, J, target::slice<Piece, 16>(result.part[J])), ...);
      } else {
        _Pragma("GCC unroll 16") for (unsigned at = 0; at < K * sizeof(Wide); at += 64) {
          prefetch(mixed, lookahead + at);
        }
        const Pack<Wide, K> parts{
            {pieces_at(mixed + PieceBytes * J, K * PieceBytes, Count<wide_lanes>{})...}};
        const auto result = exchanged<false>(parts, each);
        (put(own + J * step, result.part[J]), ...);
      }
    }
  }

  // Results with many fields are rarer than inputs, and each count adds to the time to compile.
  template <bool Weaves, int... J>
  static FUSE_FN Weaver weaver_from(i64 ways) {
    constexpr int K = sizeof...(J);
    if (ways == K) return weave<Weaves, J...>;
    if constexpr (K < (Weaves ? 9 : 16)) return weaver_from<Weaves, J..., K>(ways);
    return nullptr;
  }

  template <bool Weaves>
  static Weaver weaver(i64 ways, i64 count) {
    return count < wide_lanes ? nullptr : weaver_from<Weaves, 0, 1>(ways);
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
    for (i64 i = 0; i + piece <= count; i += piece) {
      Piece x = get<Piece>(from - (i + piece - 1) * size);
      put(to + i * size, pick<piece - 1, -1, 1>(x, x, each_lane));
    }
    return count & -piece;
  }

  static i64 alternate(char* to, const char* from, i64 count) {
    i64 i = 0;
    for (; i + piece < count; i += piece) {  // the gap after the last element may not be memory
      const char* pair = from + 2 * i * size;
      prefetch(pair, lookahead), prefetch(pair, lookahead + PieceBytes);
      put(to + i * size, pick<0, 2, 1>(get<Piece>(pair), get<Piece>(pair + PieceBytes), each_lane));
    }
    return i;
  }

  template <int... I>
  static i64 repeat(char* to, const char* from, i64 count, Indices<I...>) {
    constexpr int times = sizeof...(I);
    for (i64 i = 0; i + piece <= count; i += piece) {
      Piece x = get<Piece>(from + i * size);
      (put(to + i * times * size + PieceBytes * I, pick<I * piece, 1, times>(x, x, each_lane)),
       ...);
    }
    return count & -piece;
  }

  static bool copy(Strided& to, Strided& from, i64& rows, i64 columns) {
    if (try_weave<false>(to, from, rows, columns) || try_weave<true>(from, to, rows, columns) ||
        try_weave<false>(to.transposed(), from.transposed(), columns, rows) ||
        try_weave<true>(from.transposed(), to.transposed(), columns, rows)) {
      return true;
    }
    if (to.inner == size && from.outer == size && from.inner &&
        try_transpose(to, from, rows, columns)) {
      return true;
    }
    if (from.inner == size && to.outer == size &&
        try_transpose(to.transposed(), from.transposed(), columns, rows)) {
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

using Chosen = Shuffles<UInt<FUSE_ELEMENT_BYTES>,
                        FUSE_ELEMENT_BYTES >= FUSE_PERMUTE_BYTES ? FUSE_VECTOR_BYTES : 16>;

extern "C" __attribute__((visibility("default")))
const Shuffler fuse_shuffler{Chosen::copy, {Chosen::weaver<false>, Chosen::weaver<true>}};

}  // namespace fuse::cpu
