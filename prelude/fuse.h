// The one header that a generated kernel includes. docs/kernels.md describes what it provides.
#pragma once

// HIPRTC also defines __x86_64__ and __clang__, so the GPU compilers are tested for first.
#if defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include "target/cuda.h"
#elif defined(__HIPCC_RTC__)
#include "target/hip.h"
#else
#include "target/cpu.h"
#endif

#include "values.h"
#include "values/reducers.h"

#if defined(FUSE_RAW)
#include "gpu/raw.h"
#elif FUSE_GPU
#include "gpu/primitives.h"
#else
#include "cpu/elementwise.h"
#endif
