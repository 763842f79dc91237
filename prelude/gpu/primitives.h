// The GPU primitives. docs/routines.md says how they are used.
//
// A body sees one element at a time, so `at` has a single lane. A thread reads a batch of elements
// into registers with wide loads, runs the body on each that exists, and writes the batch back.
#pragma once

#include "gpu/grid.h"
#include "gpu/access.h"
#include "gpu/batch.h"
#include "gpu/elementwise.h"
#include "gpu/group.h"
#include "gpu/rows.h"
