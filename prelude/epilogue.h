// Takes the place of product.h once something else, such as BLAS, has made the sums. The product's
// body then runs as an elementwise kernel, whose first operand is those sums.
#pragma once

#include "fuse.h"

namespace fuse {

using ProductGrid = Grid;

template <class T, class Args, class Body>
FUSE_FN void product(const Args& args, const Grid& grid, Body body) {
  elementwise(args, grid, [&](const Args& a, auto& at) FUSE_INLINE {
    body(a, at, at.load(In<T, 0>{(const T*)a.left.data}));  // the factors may be narrower
  });
}

}  // namespace fuse
