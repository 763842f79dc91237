// Devices, streams and events. Work runs only when a call has to wait for it, and then only the
// work that is waited for, so a result is never there early by luck.
#pragma once

#include <unistd.h>

#include <chrono>
#include <functional>
#include <sstream>

#include "builtins.h"
#include "checks.h"

namespace sim {

struct Device;
struct Stream;

// The first `count` pieces of work that a stream was given.
struct Mark {
  std::shared_ptr<Stream> stream;
  size_t count = 0;
};

struct Work {
  size_t ticket;
  std::vector<Mark> after;
  std::function<Error(size_t ticket)> run;
};

struct Stream {
  Device* device;
  bool blocking;  // it is ordered with the device's default stream
  std::deque<Work> queue;
  size_t done = 0, polled = 0;
};

struct Event {
  Device* device;
  bool timed;
  Mark mark;
  std::shared_ptr<double> milliseconds;
};

struct Device {
  int number;
  std::string arch;
  unsigned warp_size;
  int major, minor;
  size_t shared_bytes;
  size_t total_bytes = setting("FUSE_SIM_MEMORY", size_t(8) << 30);
  size_t multiprocessors = setting("FUSE_SIM_MULTIPROCESSORS", 8);
  size_t max_threads = std::min<size_t>(setting("FUSE_SIM_MAX_THREADS", 1024), 1024);
  size_t max_grid = setting("FUSE_SIM_MAX_GRID", 0x7fffffff);
  size_t max_argument_bytes = setting("FUSE_SIM_ARGUMENT_BYTES", 4096);
  static constexpr int max_grid_yz = 65535, l2_bytes = 1 << 20;

  std::vector<std::shared_ptr<Stream>> streams;  // the default stream comes first
  Error fault;
  int retained = 0;

  std::string name() const { return "Simulated " + arch + " (no GPU)"; }

  // After a fault in a kernel, every call fails until the device is reset.
  void check() {
    if (!fault.code) return;
    Error error = fault;
    // Only the main thread clears it, or the pool's thread might be the one to hear of it.
    if (!setting("FUSE_SIM_STICKY", 1) && gettid() == getpid()) fault = {};
    throw error;
  }
};

inline std::vector<Device*>& devices = *new std::vector<Device*>;

// `describe` fills in what follows from a device's architecture.
inline void create_devices(const char* variable, const char* otherwise, void (*describe)(Device&)) {
  if (!devices.empty()) return;
  std::istringstream names(getenv(variable) ? getenv(variable) : otherwise);
  for (std::string arch; std::getline(names, arch, ',');) {
    auto* device = new Device{int(devices.size()), arch};
    describe(*device);
    device->shared_bytes = setting("FUSE_SIM_SHARED_BYTES", device->shared_bytes);
    device->streams.emplace_back(new Stream{device, true});
    devices.push_back(device);
  }
  require(!devices.empty(), no_device, "the simulator was given no devices");
}

inline Device& device_at(int number) {
  require(number >= 0 && number < int(devices.size()), invalid_device, "no such device");
  return *devices[number];
}

// The objects of one kind that the caller holds. A stale or made-up handle is an error.
template <class T>
class Handles {
 public:
  void* add(std::shared_ptr<T> object) {
    void* handle = new char;  // never freed, so never reused
    live_[handle] = object;
    return handle;
  }

  const std::shared_ptr<T>& operator[](void* handle) {
    auto found = live_.find(handle);
    require(found != live_.end(), invalid_handle, "the handle is not valid");
    return found->second;
  }

  void remove(void* handle) {
    (*this)[handle];
    live_.erase(handle);
  }

 private:
  std::map<void*, std::shared_ptr<T>> live_;
};

inline Handles<Stream>& streams = *new Handles<Stream>;
inline Handles<Event>& events = *new Handles<Event>;

// Handles 0 and 1 name the default stream.
inline std::shared_ptr<Stream> stream_of(void* handle, Device& current) {
  return Address(handle) <= 1 ? current.streams[0] : streams[handle];
}

inline Mark end_of(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->done + stream->queue.size()};
}

inline bool reached(const Mark& mark) { return !mark.stream || mark.stream->done >= mark.count; }

inline void run_until(const Mark& mark) {
  while (!reached(mark)) {
    Stream& stream = *mark.stream;
    Work work = std::move(stream.queue.front());
    for (const Mark& earlier : work.after) run_until(earlier);
    stream.queue.pop_front();
    stream.done++;
    Error& fault = stream.device->fault;
    if (!work.run || fault.code) continue;
    fault = work.run(work.ticket);
    memory.close();
    if (fault.code) fprintf(stderr, "simulator: %s\n", fault.message.c_str());
  }
}

inline Mark enqueue(const std::shared_ptr<Stream>& stream, std::function<Error(size_t)> run,
                    std::vector<Mark> after = {}) {
  auto& all = stream->device->streams;
  for (auto& other : all) {
    bool ordered = other->blocking && stream->blocking && (other == all[0]) != (stream == all[0]);
    if (ordered && !other->queue.empty()) after.push_back(end_of(other));
  }
  stream->queue.push_back({memory.tickets++, std::move(after), std::move(run)});
  // A real queue is finite too.
  if (stream->queue.size() > 1024) run_until({stream, stream->done + 1});
  return end_of(stream);
}

inline void wait_for(const Mark& mark) {
  run_until(mark);
  if (mark.stream) mark.stream->device->check();
}

// Waiting for the default stream covers the streams that are ordered with it.
inline Mark all_of(const std::shared_ptr<Stream>& stream) {
  return stream == stream->device->streams[0] ? enqueue(stream, {}) : end_of(stream);
}

// Pending work is not ready when first asked about, and done when asked again, so polling ends.
inline void poll(const Mark& mark) {
  if (!reached(mark) && mark.stream->polled <= mark.stream->done) {
    mark.stream->polled = mark.count;
    throw Error{not_ready, "the work has not run yet"};
  }
  wait_for(mark);
}

inline void drain(Device& device) {
  for (auto& stream : device.streams) run_until(end_of(stream));
}

inline void reset(Device& device) {
  drain(device);
  device.fault = {};
}

inline void* create_stream(Device& device, unsigned flags) {
  require(flags <= 1, invalid_value, "unknown stream flags");
  return streams.add(device.streams.emplace_back(new Stream{&device, flags == 0}));
}

inline void* create_event(Device& device, unsigned flags) {
  constexpr unsigned disable_timing = 2;
  return events.add(std::make_shared<Event>(Event{&device, !(flags & disable_timing)}));
}

inline void record(Event& event, const std::shared_ptr<Stream>& stream) {
  require(event.device == stream->device, invalid_handle,
          "the event and the stream are on different devices");
  auto time = event.milliseconds = std::make_shared<double>();
  event.mark = enqueue(stream, [time](size_t) {
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    *time = std::chrono::duration<double, std::milli>(now).count();
    return Error{};
  });
}

// The event goes in a stream of its own, behind the work that each of the others has now.
inline void record_all_streams(Event& event, Device& device) {
  std::vector<Mark> ends;
  for (auto& stream : device.streams) ends.push_back(end_of(stream));
  std::shared_ptr<Stream> own(new Stream{&device, false});
  enqueue(own, {}, std::move(ends));
  record(event, own);
}

// This is the time that the host took to simulate the work. It says nothing about a GPU.
inline float elapsed(const Event& start, const Event& end) {
  for (const Event* event : {&start, &end}) {
    require(event->timed && event->mark.stream, invalid_handle, "the event holds no time");
    require(reached(event->mark), not_ready, "the event has not been waited for");
  }
  return *end.milliseconds - *start.milliseconds;
}

}  // namespace sim
