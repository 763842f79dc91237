// The fields of a kernel's Args. `Slot` is the field's position, and picks its strides.
#pragma once

#include "values/types.h"

namespace fuse {

template <class T, int Slot>
struct In {
  const T* data;
};

template <class T, int Slot>
struct Out {
  T* data;
};

// An operand with no memory, whose value is its own offset: ranges and positions.
template <int Slot>
struct Index {
  long long first;
};

// Memory that the body addresses itself, through gather, scatter and report.
template <class T>
struct Table {
  T* data;
};

// The operands that one pass over a row touches.
template <class... Operands>
struct Uses {};

template <class... Operands>
FUSE_FN Uses<Operands...> uses(const Operands&...) {
  return {};
}

// The accumulators that one pass feeds; `each` visits them in order.
template <class... Accumulators>
FUSE_FN auto into(Accumulators&... accumulators) {
  return [&](auto&& each) FUSE_INLINE { (each(accumulators), ...); };
}

template <template <class, int> class Reducer, class T, class Row>
FUSE_FN Reducer<T, Row::lanes> start(const Row&) {
  return {};
}

}  // namespace fuse
