// What the CPU's compilers and instruction sets do differently. Their functions take one "part": a
// scalar, or a vector no wider than a register. Each ends in a branch that suits any processor.
#pragma once

#include "target/cpu_features.h"
#include "target/cpu_parts.h"
#include "target/cpu_arithmetic.h"
#include "target/cpu_convert.h"
#include "target/cpu_memory.h"
