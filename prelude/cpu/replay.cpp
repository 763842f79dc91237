// Makes a captured function's launches one after another, with no Python in between.
#include <string.h>

#include "values/types.h"

namespace fuse::cpu {

// These are as packed by backends/cpu/replay.py.

// A word of a call's arguments that is an offset from one of the replay's addresses.
struct Patch {
  u64* word;
  i64 which;
  u64 offset;
};

struct Call {
  int (*entry)(const void* plan, const u64* args, int threads);  // gives zero if it succeeds
  const void* plan;
  const u64* args;
  i64 threads;
};

struct Script {
  const Patch* patches;
  i64 patch_count;
  const Call* calls;
  i64 call_count;
  void* numbers;
  i64 number_bytes;
};

#define FUSE_EXPORT extern "C" __attribute__((visibility("default")))

// An entry that zeroes memory. Its arguments are an address and a size.
FUSE_EXPORT int fuse_clear(const void*, const u64* args, int) {
  memset((void*)args[0], 0, args[1]);
  return 0;
}

// An entry that ends the replay if a check has failed. Its argument is the address of their word.
FUSE_EXPORT int fuse_stop_if_set(const void*, const u64* args, int) {
  return *(const i32*)args[0] ? -1 : 0;
}

// Called with the GIL, as the entries are. `given` holds the numbers, and then the addresses.
FUSE_EXPORT int fuse_replay(const Script* script, const char* given, int) {
  if (script->number_bytes) memcpy(script->numbers, given, script->number_bytes);
  const u64* addresses = (const u64*)(given + script->number_bytes);
  for (i64 i = 0; i < script->patch_count; ++i) {
    const Patch& patch = script->patches[i];
    *patch.word = addresses[patch.which] + patch.offset;
  }
  for (i64 i = 0; i < script->call_count; ++i) {
    const Call& call = script->calls[i];
    if (const int failure = call.entry(call.plan, call.args, call.threads)) return failure;
  }
  return 0;
}

}  // namespace fuse::cpu
