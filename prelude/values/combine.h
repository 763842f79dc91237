// How a scatter-reduce joins a value to the element that is in its table.
#pragma once

#include "values.h"

// Defines `Name`, which gives an expression in the element `x` and the value `y`.
#define FUSE_COMBINER(Name, ...)                                      \
  struct Name {                                                       \
    template <class X, class Y>                                       \
    static FUSE_FN auto of(const X& x, [[maybe_unused]] const Y& y) { \
      return __VA_ARGS__;                                             \
    }                                                                 \
  }

namespace fuse {

// For one element and one value.
template <class Combine, class T, class X>
FUSE_FN T combined(T element, X value) {
  return cast<T>(Combine::of(splat<1>(element), splat<1>(value)))[0];
}

template <class Combine, class T, class X>
FUSE_FN void combine_at(T* place, X value) {
  *place = combined<Combine>(load<1>(place)[0], value);
}

}  // namespace fuse
