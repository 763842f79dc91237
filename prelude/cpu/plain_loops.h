// The ready-made loop of a functor. backends/cpu/loops.py lists them, from the op table.
#pragma once

#include "values.h"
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

}  // namespace fuse::plain

// The types are the result's and then the arguments'.
#define FUSE_LOOP(symbol, functor, ...)                                                       \
  extern "C" FUSE_KERNEL symbol(const Span& out, const Span& x, const Span& y, const Span& z, \
                                i64 length, i64 lines) {                                      \
    auto f = [](const auto&... lanes) FUSE_INLINE { return fuse::functor(lanes...); };        \
    run<__VA_ARGS__>(f, out, x, y, z, length, lines);                                         \
  }
