// Reading and writing one chunk of one operand. The blueprint has three letters for each.
//
// Role:    i, an input; o, an output; x, an index.
// Element: 1, 2, 4 or 8 bytes; c, a complex64; z, a complex128.
// Access:  d, dense: its offset is the position, so it needs no coordinates;
//          r, a run along the last axis, with any stride;
//          t, a run along the axis before the last, which reaches its thread through a tile;
//          s, the same element all through a chunk;
//          e, each element located on its own, because a chunk may cross the end of an axis.
//          D, R and T are runs of stride 1 that are aligned, and take a single instruction.
#pragma once

#include "gpu/grid.h"

namespace fuse::gpu {

template <class T>
struct Pair {
  T first, second;
};

// An element's bits.
template <int Slot, char Letter = element<Slot>>
using Raw = Choose<Letter == 'c', Pair<u32>, Choose<Letter == 'z', Pair<u64>, UInt<Letter - '0'>>>;

template <int Slot>
constexpr bool is_packed = access<Slot> == 'D' || access<Slot> == 'R' || access<Slot> == 'T';
template <int Slot>
constexpr bool is_dense = access<Slot> == 'D' || access<Slot> == 'd';
template <int Slot>
constexpr bool is_tiled = access<Slot> == 'T' || access<Slot> == 't';

template <int Slot, int Width>
struct Chunk {
  Raw<Slot> raw[Width];
};

// What one instruction moves.
template <int Bytes>
struct alignas(Bytes) Pack {
  static constexpr int word_bytes = Bytes < 4 ? Bytes : 4;
  UInt<word_bytes> words[Bytes / word_bytes];
};

template <class T, class R>
FUSE_FN Vec<T, 1> from_raw(R raw) {
  if constexpr (is_bool<T>) {
    return splat<1>(raw != 0);
  } else {
    return splat<1>(__builtin_bit_cast(T, raw));
  }
}

template <class R, class V>
FUSE_FN R to_raw(const V& x) {
  auto value = x[0];
  if constexpr (is_bool<ElementOf<V>>) {
    return value;
  } else {
    return __builtin_bit_cast(R, value);
  }
}

// Where a kernel's operands are, by slot. An index has its first value in place of an address.
struct Operands {
  char* address[operands ? operands : 1];
  const Grid& grid;

  template <class Args>
  static FUSE_FN Operands of(const Args& args, const Grid& grid) {
    struct Fields {
      char* field[sizeof(Args) / 8];
    };
    Operands found{{}, grid};
    found.copy<0>(__builtin_bit_cast(Fields, args));
    return found;
  }

  template <int Slot, class Fields>
  FUSE_FN void copy(const Fields& fields) {
    if constexpr (Slot < operands) {
      address[Slot] = fields.field[Slot];
      copy<Slot + 1>(fields);
    }
  }

  // The offset of element `lane` in the chunk that starts at `point`.
  template <int Slot>
  FUSE_FN Offset offset(const Point& point, int lane) const {
    if constexpr (is_dense<Slot>) {
      return point.offset<Slot, walked>(grid) + point.position + lane;
    } else if constexpr (access<Slot> == 'e') {
      return point.moved_to(grid, point.position + lane).offset<Slot, rank>(grid);
    } else if constexpr (access<Slot> == 's') {
      return point.offset<Slot, rank>(grid);
    } else {
      return point.offset<Slot, rank>(grid) + lane * grid.strides[Slot][rank - 1 - is_tiled<Slot>];
    }
  }

  template <int Slot>
  FUSE_FN Raw<Slot>* pointer(Offset offset) const {
    return (Raw<Slot>*)address[Slot] + offset;
  }

  template <int Slot>
  FUSE_FN Raw<Slot> read(Offset offset) const {
    if constexpr (role<Slot> == 'x') {
      return u64(address[Slot]) + u64(i64(offset));
    } else {
      return *pointer<Slot>(offset);
    }
  }

  template <int Slot, int Width>
  FUSE_FN void read(const Point& point, Chunk<Slot, Width>& chunk) const {
    if constexpr (is_packed<Slot>) {
      auto pack = *(const Pack<sizeof(chunk)>*)pointer<Slot>(offset<Slot>(point, 0));
      using Read = Chunk<Slot, Width>;
      chunk = __builtin_bit_cast(Read, pack);
    } else {
      repeat<Width>([&](int lane)
                        FUSE_INLINE { chunk.raw[lane] = read<Slot>(offset<Slot>(point, lane)); });
    }
  }

  template <int Slot, int Width>
  FUSE_FN void write(const Point& point, const Chunk<Slot, Width>& chunk) const {
    if constexpr (is_packed<Slot>) {
      using Written = Pack<sizeof(chunk)>;
      *(Written*)pointer<Slot>(offset<Slot>(point, 0)) = __builtin_bit_cast(Written, chunk);
    } else {
      repeat<Width>([&](int lane) FUSE_INLINE {
        *pointer<Slot>(offset<Slot>(point, lane)) = chunk.raw[lane];
      });
    }
  }
};

}  // namespace fuse::gpu
