// The GPU primitives. Each header needs those above it; docs/routines.md says how they are used.
//
// A body sees one element at a time, so `at` has a single lane. A thread reads a batch of elements
// into registers with wide loads, runs the body on each that exists, and writes the batch back.
#pragma once

#include "gpu_grid.h"
#include "gpu_access.h"
#include "gpu_batch.h"
#include "gpu_elementwise.h"
#include "gpu_group.h"
#include "gpu_rows.h"
