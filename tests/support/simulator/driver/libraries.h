// What the stand-in for a vendor's library asks of the driver: a place in a stream, and memory.
#pragma once

#include "calls.h"

namespace sim {

// The library's work that is running.
inline struct {
  size_t ticket;
  int device;
  Error error;
} library_work;

}  // namespace sim

extern "C" bool sim_enqueue(void* handle, const std::function<void()>& work) {
  using namespace sim;
  std::lock_guard lock(driver_mutex);
  try {
    auto stream = streams[handle];
    enqueue(stream, [work, device = stream->device->number](size_t ticket) {
      library_work = {ticket, device, {}};
      work();
      return library_work.error;
    });
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Opens device memory to that work. If it is not all in one array of its device, the work fails.
extern "C" bool sim_reach(sim::Address address, size_t size) {
  using namespace sim;
  Block* block = memory.near(address);
  if (block && block->device == library_work.device) {
    memory.open(*block, library_work.ticket);
    if (inside(address, size, block->begin, block->size)) return true;
  }
  library_work.error = {illegal_address, "a library's matrix is not within an array of its device"};
  return false;
}
