// The one header that a generated kernel includes. docs/kernels.md describes what it provides.
#pragma once

#include "values.h"
#include "values/reducers.h"

#if defined(FUSE_RAW)
#include "gpu/raw.h"
#elif FUSE_GPU
#include "gpu/primitives.h"
#else
#include "cpu/elementwise.h"
#include "cpu/rows.h"
#endif
