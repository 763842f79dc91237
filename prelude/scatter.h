// Scatter-reduce: each element of a kernel's space is combined into a table, at a position that the
// body computes. Only kernels that do so include this. docs/routines.md explains the methods.
#pragma once

#include "values/combine.h"

#if FUSE_GPU
#include "gpu/scatter.h"
#else
#include "cpu/scatter.h"
#endif
