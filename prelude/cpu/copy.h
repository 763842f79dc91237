// Strided copies, with which the CPU's runtime makes operands contiguous. Strides are in bytes.
#pragma once

#include "values/types.h"

namespace fuse::cpu {

struct Strided {
  char* data;
  i64 outer, inner;
  bool stream = false;  // stores here may bypass the cache

  char* at(i64 row, i64 column) const { return data + row * outer + column * inner; }
  Strided from(i64 row, i64 column) const { return {at(row, column), outer, inner, stream}; }
  Strided transposed() const { return {data, inner, outer, stream}; }
};

inline i64 min(i64 x, i64 y) { return x < y ? x : y; }

using Weaver = void (*)(char* rows, i64 step, char* woven, i64 count, bool stream);

// What cpu/shuffles.cpp offers for one size of element.
struct Shuffler {
  // Copies what it has a quick way for, and returns whether that was all.
  bool (*copy)(Strided& to, Strided& from, i64& rows, i64 columns);
  // A function that takes `ways` interleaved rows apart, or else weaves them; or null.
  Weaver (*weaver[2])(i64 ways, i64 count);
};

using Copy = void (*)(Strided to, Strided from, i64 rows, i64 columns, const Shuffler*);

template <class T>
FUSE_FN T get(const char* pointer) {
  T x;
  __builtin_memcpy(&x, pointer, sizeof(T));
  return x;
}

template <class T>
FUSE_FN void put(char* pointer, T x) {
  __builtin_memcpy(pointer, &x, sizeof(T));
}

template <class T>
FUSE_NOINLINE void copy_each(Strided to, Strided from, i64 rows, i64 columns) {
  for (i64 row = 0; row < rows; ++row) {
    _Pragma("GCC unroll 4") for (i64 i = 0; i < columns; ++i) {
      put(to.at(row, i), get<T>(from.at(row, i)));
    }
  }
}

// Short rows are common, and a call to memcpy would cost more than they do.
FUSE_FN void copy_bytes(char* to, const char* from, i64 count) {
  using Part = target::Part<u8, 16>;
  if (count > 256) {
    __builtin_memcpy(to, from, count);
  } else if (count >= 16) {
    for (i64 i = 0; i + 16 < count; i += 16) put(to + i, get<Part>(from + i));
    put(to + count - 16, get<Part>(from + count - 16));
  } else if (count >= 8) {
    put(to, get<u64>(from)), put(to + count - 8, get<u64>(from + count - 8));
  } else if (count >= 4) {
    put(to, get<u32>(from)), put(to + count - 4, get<u32>(from + count - 4));
  } else if (count) {
    to[0] = from[0], to[count / 2] = from[count / 2], to[count - 1] = from[count - 1];
  }
}

FUSE_NOINLINE void copy_rows(Strided to, Strided from, i64 rows, i64 bytes) {
  for (i64 row = 0; row < rows; ++row) copy_bytes(to.at(row, 0), from.at(row, 0), bytes);
}

// Repeats one element along each row, which is at least a register long.
template <class T>
void fill_rows(Strided to, Strided from, i64 rows, i64 columns) {
  using Register = target::Part<T, FUSE_VECTOR_BYTES / sizeof(T)>;
  constexpr int lanes = sizeof(Register) / sizeof(T);
  for (i64 row = 0; row < rows; ++row) {
    const Register x = Register{} + get<T>(from.at(row, 0));
    char* const last = to.at(row, columns - lanes);
    for (char* place = to.at(row, 0); place < last; place += sizeof x) put(place, x);
    put(last, x);
  }
}

template <class T>
void copy(Strided to, Strided from, i64 rows, i64 columns, const Shuffler* shuffler) {
  constexpr i64 size = sizeof(T);
  if (columns == 1 && rows > 1) {
    return copy<T>(to.transposed(), from.transposed(), 1, rows, shuffler);
  }
  if (to.inner == size && from.inner == size) return copy_rows(to, from, rows, columns * size);
  if (shuffler && shuffler->copy(to, from, rows, columns)) return;
  if constexpr (size <= 8) {
    if (to.inner == size && !from.inner && columns * size >= FUSE_VECTOR_BYTES) {
      return fill_rows<T>(to, from, rows, columns);
    }
  }
  if (columns < 8 && rows > columns) {
    copy_each<T>(to.transposed(), from.transposed(), columns, rows);
  } else {
    copy_each<T>(to, from, rows, columns);
  }
}

inline Copy copy_for(i64 size) {
  return size == 1   ? copy<u8>
         : size == 2 ? copy<u16>
         : size == 4 ? copy<u32>
         : size == 8 ? copy<u64>
                     : copy<c128>;
}

// An index has no memory, so its "copy" writes out the offsets themselves.
inline void write_indices(char* to, i64 pitch, u64 first, i64 outer, i64 inner, i64 rows,
                          i64 columns) {
  constexpr int lanes = FUSE_VECTOR_BYTES / 8;
  target::Part<u64, lanes> ramp;
  for (int i = 0; i < lanes; ++i) ramp[i] = u64(i) * inner;
  for (i64 row = 0; row < rows; ++row, to += pitch, first += outer) {
    i64 i = 0;
    for (auto x = ramp + first; i + lanes <= columns; i += lanes, x += u64(lanes) * inner) {
      put(to + 8 * i, x);
    }
    for (; i < columns; ++i) put(to + 8 * i, first + u64(i) * inner);
  }
}

}  // namespace fuse::cpu
