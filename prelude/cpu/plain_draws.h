// The ready-made loops of Philox draws, which have more arguments than a loop can take. The key,
// stream and counter are the same in every lane, so a first loop makes them lanes of one value.
#pragma once

#include "cpu/plain_loops.h"

namespace fuse {

template <class V>
FUSE_FN V random_source(V key, const V& stream, const V& counter) {
  key.set(1, stream[0]);
  key.set(2, counter[0]);
  return key;
}

}  // namespace fuse

#define FUSE_DRAW_LOOP(symbol, functor, ...)                                                  \
  extern "C" FUSE_KERNEL symbol(const Span& out, const Span& x, const Span& y, const Span& z, \
                                i64 length, i64 lines) {                                      \
    auto f = [](const auto& position, const auto& source, const auto&... span) FUSE_INLINE {  \
      auto word = [&](int i) FUSE_INLINE { return splat<loop_lanes>(source[i]); };            \
      return fuse::functor(position, word(0), word(1), word(2), span...);                     \
    };                                                                                        \
    run<__VA_ARGS__>(f, out, x, y, z, length, lines);                                         \
  }
