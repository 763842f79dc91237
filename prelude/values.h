// The value layer: element types, Vec, and a functor for every op. Each header needs those above
// it.
#pragma once

#include "types.h"
#include "operands.h"
#include "vec.h"
#include "resize.h"
#include "operators.h"
#include "native.h"
#include "half.h"
#include "narrow.h"
#include "cast.h"
#include "memory.h"
#include "basic.h"
#include "integer.h"
#include "divide.h"
#include "bits.h"
#include "floating.h"
#include "complex.h"
#include "math.h"
#include "complex_math.h"
#include "elementary.h"
#include "random.h"
