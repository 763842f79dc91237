// Sums of products of two factors, with the kernel's body as their epilogue. Only kernels that have
// a product include this. docs/architecture.md explains the scheme.
#pragma once

#include "target/target.h"

#if FUSE_GPU
#include "gpu/product.h"
#else
#include "cpu/product.h"
#endif
