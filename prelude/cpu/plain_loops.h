// The ready-made loop of a functor. backends/cpu/loops.py lists them, from the op table.
#pragma once

#include "values.h"
#include "cpu/combine.h"
#include "cpu/plain_calls.h"

namespace fuse::plain {

// An argument that the functor takes as one T, and not as lanes.
template <class T>
struct ByValue {};

template <class T>
struct Reader {
  const Span span;

  FUSE_FN auto operator()(i64 line, i64 lane) const {
    return load<loop_lanes>((const T*)span.at(line, lane * sizeof(T)));
  }
};

template <class T>
struct Reader<ByValue<T>> {
  T value;

  FUSE_FN Reader(const Span& span) { __builtin_memcpy(&value, span.data, sizeof value); }
  FUSE_FN const T& operator()(i64, i64) const { return value; }
};

template <class Result, class F, class... Readers>
FUSE_FN void sweep(F f, const Span out, i64 length, i64 lines, const Readers... read) {
  i64 line = 0;
  do {
    Result* const results = (Result*)(out.data + line * out.step);
    i64 lane = 0;
    do {
      store(results + lane, f(read(line, lane)...));
    } while ((lane += loop_lanes) < length);
  } while (++line < lines);
}

template <class Result, class X, class Y = void, class Z = void, class F>
FUSE_FN void run(F f, const Span& out, const Span& x, const Span& y, const Span& z, i64 length,
                 i64 lines) {
  if constexpr (is_same<Y, void>) {
    sweep<Result>(f, out, length, lines, Reader<X>{x});
  } else if constexpr (is_same<Z, void>) {
    sweep<Result>(f, out, length, lines, Reader<X>{x}, Reader<Y>{y});
  } else {
    sweep<Result>(f, out, length, lines, Reader<X>{x}, Reader<Y>{y}, Reader<Z>{z});
  }
}

// Unlike the others, this loop takes any `length`, and leaves out the padding.
template <class Combine, class T, class X>
FUSE_FN void combine(T* table, const Reader<i64> positions, const Reader<X> values,
                     const Reader<bool> wanted, i64 length, i64 lines) {
  for (i64 line = 0; line < lines; ++line) {
    for (i64 lane = 0; lane < length; lane += loop_lanes) {
      cpu::combine_lanes<Combine>(table, positions(line, lane), values(line, lane),
                                  wanted(line, lane), length - lane);
    }
  }
}

}  // namespace fuse::plain

// A scatter-reduce of values of type X into a table of T.
#define FUSE_COMBINE(symbol, functor, T, X)                                                   \
  FUSE_COMBINER(Of_##symbol, fuse::functor(fuse::cast<X>(x), y));                             \
  extern "C" FUSE_KERNEL symbol(const Span& out, const Span& x, const Span& y, const Span& z, \
                                i64 length, i64 lines) {                                      \
    combine<Of_##symbol, T, X>((T*)out.data, {x}, {y}, {z}, length, lines);                   \
  }

// The types are the result's and then the arguments'.
#define FUSE_LOOP(symbol, functor, ...)                                                       \
  extern "C" FUSE_KERNEL symbol(const Span& out, const Span& x, const Span& y, const Span& z, \
                                i64 length, i64 lines) {                                      \
    auto f = [](const auto&... lanes) FUSE_INLINE { return fuse::functor(lanes...); };        \
    run<__VA_ARGS__>(f, out, x, y, z, length, lines);                                         \
  }
