// The runtime's way to share out numbered items of work, for kernels that walk memory themselves.
#pragma once

#include "values/types.h"

namespace fuse {

// As packed by backends/cpu/products.py. What the kernel needs to know follows it.
struct Items;

struct Item {
  const Items& all;
  i64 number;
  char* workspace;  // this thread's own
};

struct Items {
  char* memory;  // a workspace for each thread, and then whatever they share
  i64 threads, workspace_bytes;
  void (*kernel)(const void* args, const Item& item);
  i64 count, interruptible;

  char* shared() const { return memory + threads * workspace_bytes; }
};

}  // namespace fuse
