// The value layer: element types, Vec, and a functor for every op. Each header needs those above
// it.
#pragma once

#include "values/types.h"
#include "values/operands.h"
#include "values/vec.h"
#include "values/resize.h"
#include "values/operators.h"
#include "values/native.h"
#include "values/half.h"
#include "values/narrow.h"
#include "values/cast.h"
#include "values/memory.h"
#include "values/basic.h"
#include "values/integer.h"
#include "values/divide.h"
#include "values/bits.h"
#include "values/floating.h"
#include "values/complex.h"
#include "math/real.h"
#include "math/complex.h"
#include "math/elementary.h"
#include "values/random.h"
