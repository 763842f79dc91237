// The stand-in for libamdhip64.so. Signatures and numbers are those of hip-python's declarations,
// and the launch rules are those of AMD's runtime (hipamd/src/hip_module.cpp).
#include <utility>

#include "graphs.h"
#include "libraries.h"
#include "matrix.h"

using namespace sim;

namespace {

thread_local int current = 0;
thread_local int last_error = success;

void describe(Device& device) {
  // A name such as gfx90a ends in one character each for the minor version and the stepping.
  size_t digits = device.arch.size() - strlen("gfx");
  device.major = atoi(device.arch.substr(3, digits - 2).c_str());
  device.minor = device.arch[device.arch.size() - 2] - '0';
  device.warp_size = device.major < 10 ? 64 : 32;
  device.shared_bytes = 64 << 10;
}

bool runs(const Device& device, const char* arch) { return device.arch == arch; }

// HIP starts itself on first use, and has no code for a misaligned address.
template <class F>
int started(F body) {
  int code = guarded([&] {
    create_devices("FUSE_SIM_ROCM_DEVICES", "gfx942,gfx1100", describe);
    try {
      body();
    } catch (Error& error) {
      if (error.code == misaligned_address) error.code = illegal_address;
      throw;
    }
  });
  if (code && code != not_ready) last_error = code;
  return code;
}

template <class F>
int on_device(F body) {
  return started([&] {
    devices[current]->check();
    body(*devices[current]);
  });
}

int attribute(const Device& device, int which) {
  switch (which) {
    case 19:
      return device.l2_bytes;
    case 23:
      return device.major;
    case 61:
      return device.minor;
    case 26:  // MaxBlockDimX
    case 27:  // MaxBlockDimY
    case 28:  // MaxBlockDimZ
    case 56:  // MaxThreadsPerBlock
      return device.max_threads;
    case 29:
      return device.max_grid;
    case 30:
    case 31:
      return device.max_grid_yz;
    case 57:
      return 2048;  // MaxThreadsPerMultiProcessor
    case 63:
      return device.multiprocessors;
    case 71:
      return 65536;  // MaxRegistersPerBlock
    case 74:         // MaxSharedMemoryPerBlock
    case 10002:      // MaxSharedMemoryPerMultiprocessor
      return device.shared_bytes;
    case 87:
      return device.warp_size;
  }
  throw Error{invalid_value, format("device attribute %d is not simulated", which)};
}

// hipDeviceProp_tR0600, with gaps for the fields that stay zero.
struct Properties {
  char name[256], identifiers[32];
  size_t total_bytes, shared_bytes;
  int registers, warp_size;
  size_t pitch;
  int max_threads, max_block[3], max_grid[3], clock_rate;
  size_t constant_bytes;
  int major, minor;
  char gap0[20];
  int multiprocessors;
  char gap1[224];
  int l2_bytes, persisting_l2_bytes, threads_per_multiprocessor;
  char gap2[532];
  char arch[256];
  char gap3[56];
};
static_assert(sizeof(Properties) == 1472);

// A copy that involves pageable memory is synchronous even when it is asked not to be.
int transfer(End to, End from, size_t size, void* stream, bool blocking) {
  return on_device([&](Device& d) {
    bool pageable = !memory.owns(to.address) || !memory.owns(from.address);
    copy(stream_of(stream, d), to, from, size, blocking || pageable);
  });
}

// `kind` is a hipMemcpyKind.
int transfer(Address to, Address from, size_t size, int kind, void* stream, bool blocking) {
  if (kind < 0 || kind > 4) return invalid_direction;
  auto side = [&](int bit) {
    return kind == 4 ? Side::either : kind & bit ? Side::on_device : Side::on_host;
  };
  return transfer({to, side(1)}, {from, side(2)}, size, stream, blocking);
}

Launch checked_launch(const Function& function, Dim3 blocks, Dim3 threads, size_t shared,
                      void** parameters, void** extra) {
  check_limits(function, blocks, threads, shared);
  within(size_t(blocks.x) * threads.x, 0xffffffff, invalid_configuration, "threads along x");
  within(count(threads), function.max_threads(), launch_failed, "threads, by launch bounds");
  if (extra) {
    require(Address(extra[0]) == 1 && Address(extra[2]) == 2 && Address(extra[4]) == 3,
            invalid_value, "extra must be {1, buffer, 2, &size, 3}");
    // The real runtime would read past the end of a short buffer.
    size_t size = *static_cast<size_t*>(extra[3]);
    if (size < argument_bytes(*function.entry)) {
      throw Error{invalid_value, wrong_size(size, *function.entry)};
    }
  }
  return bind(function, blocks, threads, shared, parameters, extra ? extra[1] : nullptr);
}

}  // namespace

extern "C" {

const char* hipGetErrorName(int code) {
  switch (code) {
    case success:
      return "hipSuccess";
    case invalid_value:
      return "hipErrorInvalidValue";
    case out_of_memory:
      return "hipErrorOutOfMemory";
    case invalid_configuration:
      return "hipErrorInvalidConfiguration";
    case invalid_direction:
      return "hipErrorInvalidMemcpyDirection";
    case no_device:
      return "hipErrorNoDevice";
    case invalid_device:
      return "hipErrorInvalidDevice";
    case invalid_image:
      return "hipErrorInvalidImage";
    case no_binary_for_gpu:
      return "hipErrorNoBinaryForGpu";
    case invalid_handle:
      return "hipErrorInvalidHandle";
    case not_found:
      return "hipErrorNotFound";
    case not_ready:
      return "hipErrorNotReady";
    case illegal_address:
      return "hipErrorIllegalAddress";
    case launch_failed:
      return "hipErrorLaunchFailure";
  }
  return "hipErrorUnknown";
}

const char* hipGetErrorString(int code) {
  return last_reason(code) ? last_reason(code) : hipGetErrorName(code);
}

int hipGetLastError() { return std::exchange(last_error, success); }

int hipInit(unsigned flags) {
  return started([&] { require(flags == 0, invalid_value, "the flags must be 0"); });
}

int hipRuntimeGetVersion(int* version) {
  *version = 60300000;
  return success;
}

int hipDriverGetVersion(int* version) { return hipRuntimeGetVersion(version); }

int hipGetDeviceCount(int* n) {
  *n = 0;
  return started([&] { *n = devices.size(); });
}

int hipDeviceGet(int* device, int ordinal) {
  return started([&] { *device = device_at(ordinal).number; });
}

int hipSetDevice(int device) {
  return started([&] { current = device_at(device).number; });
}

int hipGetDevice(int* device) {
  return started([&] { *device = current; });
}

int hipDeviceGetName(char* name, int length, int device) {
  return started([&] { snprintf(name, length, "%s", device_at(device).name().c_str()); });
}

int hipDeviceTotalMem(size_t* bytes, int device) {
  return started([&] { *bytes = device_at(device).total_bytes; });
}

int hipDeviceGetAttribute(int* value, int which, int device) {
  return started([&] { *value = attribute(device_at(device), which); });
}

int hipGetDevicePropertiesR0600(Properties* out, int number) {
  return started([&] {
    const Device& device = device_at(number);
    Properties& p = *out = {};
    snprintf(p.name, sizeof p.name, "%s", device.name().c_str());
    const char* features = device.major == 9 ? ":sramecc+:xnack-" : "";
    snprintf(p.arch, sizeof p.arch, "%s%s", device.arch.c_str(), features);
    p.total_bytes = device.total_bytes;
    p.shared_bytes = device.shared_bytes;
    p.registers = attribute(device, 71);
    p.warp_size = device.warp_size;
    p.max_threads = device.max_threads;
    for (int axis = 0; axis < 3; axis++) {
      p.max_block[axis] = device.max_threads;
      p.max_grid[axis] = axis ? device.max_grid_yz : device.max_grid;
    }
    p.major = device.major;
    p.minor = device.minor;
    p.multiprocessors = device.multiprocessors;
    p.l2_bytes = device.l2_bytes;
    p.threads_per_multiprocessor = attribute(device, 57);
  });
}

int hipDeviceReset() {
  return started([] { reset(*devices[current]); });
}

int hipDeviceSynchronize() {
  return on_device([](Device& d) {
    drain(d);
    d.check();
  });
}

int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return on_device([&](Device& d) { *stream = create_stream(d, flags); });
}

int hipStreamCreate(void** stream) { return hipStreamCreateWithFlags(stream, 0); }

int hipStreamDestroy(void* stream) {
  return started([&] { streams.remove(stream); });
}

int hipStreamSynchronize(void* stream) {
  return on_device([&](Device& d) { wait_for(all_of(stream_of(stream, d))); });
}

int hipStreamQuery(void* stream) {
  return on_device([&](Device& d) { poll(end_of(stream_of(stream, d))); });
}

int hipStreamWaitEvent(void* stream, void* event, unsigned) {
  return on_device([&](Device& d) { enqueue(stream_of(stream, d), {}, {events[event]->mark}); });
}

int hipEventCreateWithFlags(void** event, unsigned flags) {
  return on_device([&](Device& d) { *event = create_event(d, flags); });
}

int hipEventCreate(void** event) { return hipEventCreateWithFlags(event, 0); }

int hipEventDestroy(void* event) {
  return started([&] { events.remove(event); });
}

int hipEventRecord(void* event, void* stream) {
  return on_device([&](Device& d) { record(*events[event], stream_of(stream, d)); });
}

// Nothing here depends on the mode.
int hipThreadExchangeStreamCaptureMode(int* mode) {
  thread_local int current_mode = 0;
  return started([&] { std::swap(current_mode, *mode); });
}

int hipEventSynchronize(void* event) {
  return started([&] { wait_for(events[event]->mark); });
}

int hipEventQuery(void* event) {
  return started([&] { poll(events[event]->mark); });
}

int hipEventElapsedTime(float* milliseconds, void* start, void* end) {
  return started([&] { *milliseconds = elapsed(*events[start], *events[end]); });
}

int hipMemGetInfo(size_t* free, size_t* total) {
  return on_device([&](Device& d) { *free = (*total = d.total_bytes) - memory.used(d.number); });
}

int hipMalloc(Address* pointer, size_t size) {
  return on_device([&](Device& d) { *pointer = size ? allocate(d, size) : 0; });
}

int hipFree(Address pointer) {
  return on_device([&](Device&) { release(pointer, false); });
}

int hipHostMalloc(Address* pointer, size_t size, unsigned) {
  return on_device([&](Device&) { *pointer = size ? memory.allocate(size, host) : 0; });
}

int hipHostFree(Address pointer) {
  return on_device([&](Device&) { release(pointer, true); });
}

int hipMemcpy(Address to, Address from, size_t size, int kind) {
  return transfer(to, from, size, kind, nullptr, true);
}

int hipMemcpyAsync(Address to, Address from, size_t size, int kind, void* stream) {
  return transfer(to, from, size, kind, stream, false);
}

int hipMemcpyWithStream(Address to, Address from, size_t size, int kind, void* stream) {
  return transfer(to, from, size, kind, stream, true);
}

int hipMemcpyHtoD(Address to, Address from, size_t size) { return hipMemcpy(to, from, size, 1); }
int hipMemcpyDtoH(Address to, Address from, size_t size) { return hipMemcpy(to, from, size, 2); }
int hipMemcpyDtoD(Address to, Address from, size_t size) { return hipMemcpy(to, from, size, 3); }

int hipMemcpyHtoDAsync(Address to, Address from, size_t size, void* stream) {
  return hipMemcpyAsync(to, from, size, 1, stream);
}

int hipMemcpyDtoHAsync(Address to, Address from, size_t size, void* stream) {
  return hipMemcpyAsync(to, from, size, 2, stream);
}

int hipMemcpyDtoDAsync(Address to, Address from, size_t size, void* stream) {
  return hipMemcpyAsync(to, from, size, 3, stream);
}

int hipMemsetAsync(Address to, int value, size_t size, void* stream) {
  return on_device([&](Device& d) { fill(stream_of(stream, d), to, char(value), size); });
}

int hipMemset(Address to, int value, size_t size) {
  return hipMemsetAsync(to, value, size, nullptr);
}

int hipModuleLoadData(void** module, const void* image) {
  return on_device([&](Device& d) { *module = load_module(d, image, runs); });
}

int hipModuleUnload(void* module) {
  return started([&] { modules.remove(module); });
}

int hipModuleGetFunction(void** function, void* module, const char* name) {
  return started([&] { *function = get_function(module, name); });
}

int hipFuncGetAttribute(int* value, int which, void* function) {
  return started([&] { *value = functions[function]->attribute(which); });
}

int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* n, void* function, int threads,
                                                       size_t) {
  return started([&] { *n = functions[function]->blocks_per_multiprocessor(threads); });
}

int hipModuleLaunchKernel(void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                          void* stream_handle, void** parameters, void** extra) {
  return on_device([&](Device& d) {
    const Function& function = *functions[handle];
    auto stream = stream_of(stream_handle, d);
    require(function.loaded().device == stream->device, invalid_device,
            "the function and the stream are on different devices");
    launch(stream, checked_launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                                  shared, parameters, extra));
    single_launches++;
  });
}

// hipKernelNodeParams.
struct NodeParameters {
  Dim3 threads;
  void** extra;
  void* function;
  Dim3 blocks;
  void** parameters;
  unsigned shared;
};
static_assert(sizeof(NodeParameters) == 64);

static Launch node_launch(const NodeParameters* given, Device& device) {
  require(given, invalid_value, "the parameters are null");
  const Function& function = *functions[given->function];
  require(function.loaded().device == &device, invalid_device, "the function is another device's");
  return checked_launch(function, given->blocks, given->threads, given->shared, given->parameters,
                        given->extra);
}

int hipGraphCreate(void** graph, unsigned flags) {
  return on_device([&](Device&) { *graph = create_graph(flags); });
}

int hipGraphDestroy(void* graph) {
  return on_device([&](Device&) { graphs.remove(graph); });
}

int hipGraphAddKernelNode(void** node, void* graph, void* const* dependencies, size_t count,
                          const NodeParameters* given) {
  return on_device([&](Device& d) {
    Launch work = node_launch(given, d);
    *node = add_node(graph, dependencies, count, *functions[given->function], std::move(work));
  });
}

int hipGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags) {
  return on_device([&](Device&) {
    require(flags == 0, invalid_value, "these flags are not simulated");
    *executable = instantiate(graph);
  });
}

int hipGraphExecKernelNodeSetParams(void* executable, void* node, const NodeParameters* given) {
  return on_device([&](Device& d) {
    Launch work = node_launch(given, d);
    update_node(executable, node, *functions[given->function], std::move(work));
  });
}

int hipGraphLaunch(void* executable, void* stream) {
  return on_device([&](Device& d) { launch_graph(executable, stream_of(stream, d)); });
}

int hipGraphExecDestroy(void* executable) {
  return on_device([&](Device&) { executables.remove(executable); });
}

}  // extern "C"
