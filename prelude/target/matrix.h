// The matrix cores and the asynchronous copies of the GPU that this is compiled for, if it has
// them.
//
// A `MatrixUnit` multiplies 16 x 16 matrices that are spread over the lanes of a warp. Its `left`,
// `right` and `sum` give the cell that is element `i` of a lane. A lane holds `factor_words` pairs
// of each factor's elements, the lower-numbered in the low half, and `sums` floats.
#pragma once

#include "target/target.h"

namespace fuse::target {

struct Cell {
  int row, column;
};

}  // namespace fuse::target

#if defined(__HIPCC_RTC__)
#include "target/hip_matrix.h"
#else
#include "target/cuda_matrix.h"
#endif
