// Takes the place of product.h once a vendor's library has made the sums: the product's body then
// runs as an elementwise kernel, whose first operand is those sums.
#pragma once

#include "gpu/elementwise.h"

namespace fuse {

using ProductGrid = Grid;

template <class T, class Args, class Body>
FUSE_FN void product(const Args& args, const Grid& grid, Body body) {
  elementwise(args, grid,
              [&](const Args& a, auto& at) FUSE_INLINE { body(a, at, at.load(In<T, 0>{})); });
}

}  // namespace fuse
