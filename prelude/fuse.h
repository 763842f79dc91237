// The one header that a generated kernel includes. docs/kernels.md describes what it provides.
#pragma once

// HIPRTC also defines __x86_64__ and __clang__, so the GPU compilers are tested for first.
#if defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include "target_cuda.h"
#elif defined(__HIPCC_RTC__)
#include "target_hip.h"
#else
#include "target_cpu.h"
#endif

#include "values.h"
#include "reducers.h"

#if defined(FUSE_RAW)
#include "gpu_raw.h"
#elif FUSE_GPU
#include "gpu.h"
#else
#include "cpu.h"
#endif
