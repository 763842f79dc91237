// The header of the compiler that is reading this.
#pragma once

// HIPRTC also defines __x86_64__ and __clang__, so the GPU compilers are tested for first.
#if defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include "target/cuda.h"
#elif defined(__HIPCC_RTC__)
#include "target/hip.h"
#else
#include "target/cpu.h"
#endif
