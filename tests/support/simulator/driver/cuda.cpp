// The stand-in for libcuda.so.1. Signatures, numbers and rules are those of cuda.h, version 13.0.
#include "graphs.h"
#include "libraries.h"
#include "matrix.h"

using namespace sim;

namespace {

// A context is its device: only primary contexts exist. The last is the current one.
std::vector<Device*>& context_stack() {
  thread_local auto* stack = new std::vector<Device*>;
  return *stack;
}

template <class F>
int initialized(F body) {
  return guarded([&] {
    require(!devices.empty(), not_initialized, "cuInit has not been called");
    body();
  });
}

template <class F>
int in_context(F body) {
  return initialized([&] {
    require(!context_stack().empty(), invalid_context, "no context is current on this thread");
    Device& device = *context_stack().back();
    require(device.retained, context_destroyed, "the current context was released");
    device.check();
    body(device);
  });
}

Device* context_of(void* handle) {
  auto found = std::find(devices.begin(), devices.end(), handle);
  require(found != devices.end(), invalid_context, "the handle is not a context");
  return *found;
}

void describe(Device& device) {
  int version = atoi(device.arch.c_str() + strlen("sm_"));
  device.major = version / 10;
  device.minor = version % 10;
  device.warp_size = 32;
  device.shared_bytes = 48 << 10;
}

// A cubin runs on later minor versions of its architecture, and PTX on anything later.
bool runs(const Device& device, const char* arch) {
  int version = atoi(strchr(arch, '_') + 1);
  bool ptx = arch[0] == 'c';
  return version <= device.major * 10 + device.minor && (ptx || version / 10 == device.major);
}

int attribute(const Device& device, int which) {
  switch (which) {
    case 1:  // MAX_THREADS_PER_BLOCK
    case 2:  // MAX_BLOCK_DIM_X
    case 3:  // MAX_BLOCK_DIM_Y
      return device.max_threads;
    case 4:
      return 64;  // MAX_BLOCK_DIM_Z
    case 5:
      return device.max_grid;
    case 6:
    case 7:
      return device.max_grid_yz;
    case 8:   // MAX_SHARED_MEMORY_PER_BLOCK
    case 81:  // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
    case 97:  // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      return device.shared_bytes;
    case 10:
      return device.warp_size;
    case 12:  // MAX_REGISTERS_PER_BLOCK
    case 82:  // MAX_REGISTERS_PER_MULTIPROCESSOR
      return 65536;
    case 16:
      return device.multiprocessors;
    case 38:
      return device.l2_bytes;
    case 39:
      return 2048;  // MAX_THREADS_PER_MULTIPROCESSOR
    case 41:
      return 1;  // UNIFIED_ADDRESSING
    case 75:
      return device.major;
    case 76:
      return device.minor;
    case 106:
      return 32;  // MAX_BLOCKS_PER_MULTIPROCESSOR
  }
  throw Error{invalid_value, format("device attribute %d is not simulated", which)};
}

int transfer(End to, End from, size_t size, void* stream, bool blocking) {
  return in_context([&](Device& d) { copy(stream_of(stream, d), to, from, size, blocking); });
}

const char* error_name(int code) {
  switch (code) {
    case success:
      return "CUDA_SUCCESS";
    case invalid_value:
      return "CUDA_ERROR_INVALID_VALUE";
    case out_of_memory:
      return "CUDA_ERROR_OUT_OF_MEMORY";
    case not_initialized:
      return "CUDA_ERROR_NOT_INITIALIZED";
    case no_device:
      return "CUDA_ERROR_NO_DEVICE";
    case invalid_device:
      return "CUDA_ERROR_INVALID_DEVICE";
    case invalid_image:
      return "CUDA_ERROR_INVALID_IMAGE";
    case invalid_context:
      return "CUDA_ERROR_INVALID_CONTEXT";
    case no_binary_for_gpu:
      return "CUDA_ERROR_NO_BINARY_FOR_GPU";
    case invalid_handle:
      return "CUDA_ERROR_INVALID_HANDLE";
    case not_found:
      return "CUDA_ERROR_NOT_FOUND";
    case not_ready:
      return "CUDA_ERROR_NOT_READY";
    case illegal_address:
      return "CUDA_ERROR_ILLEGAL_ADDRESS";
    case out_of_resources:
      return "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES";
    case context_destroyed:
      return "CUDA_ERROR_CONTEXT_IS_DESTROYED";
    case misaligned_address:
      return "CUDA_ERROR_MISALIGNED_ADDRESS";
    case launch_failed:
      return "CUDA_ERROR_LAUNCH_FAILED";
  }
  return nullptr;
}

Launch checked_launch(const Function& function, Dim3 blocks, Dim3 threads, size_t shared,
                      void** parameters, void** extra) {
  check_limits(function, blocks, threads, shared);
  within(threads.z, 64, invalid_value, "threads along z");
  within(count(threads), function.max_threads(), invalid_value, "threads, by launch bounds");

  // `extra` holds pairs of a key and a value, and ends in 0.
  void *buffer = nullptr, *size = nullptr;
  for (void** item = extra; item && *item; item += 2) {
    require(Address(*item) <= 2, invalid_value, "extra holds an unknown key");
    (Address(*item) == 1 ? buffer : size) = item[1];
  }
  require(!buffer == !size, invalid_value, "extra needs both a buffer and its size");
  if (size && *static_cast<size_t*>(size) != argument_bytes(*function.entry)) {
    throw Error{out_of_resources, wrong_size(*static_cast<size_t*>(size), *function.entry)};
  }
  return bind(function, blocks, threads, shared, parameters, buffer);
}

}  // namespace

extern "C" {

// The bindings find every function through this. One that is missing here raises when called.
int cuGetProcAddress_v2(const char* symbol, void** function, int version, unsigned long long,
                        int* status) {
  static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  // Version 13.0 added a context parameter to these two.
  bool changed = !strcmp(symbol, "cuCtxSynchronize") || !strcmp(symbol, "cuCtxGetDevice");
  *function = changed && version >= 13000 ? nullptr : dlsym(self, symbol);
  if (status) *status = *function ? 0 : 1;
  return success;
}

// NVRTC asks a driver, if it finds one, for private tables.
int cuGetExportTable(const void**, const void*) { return not_found; }

int cuGetErrorName(int code, const char** name) {
  return (*name = error_name(code)) ? success : invalid_value;
}

int cuGetErrorString(int code, const char** text) {
  return (*text = last_reason(code)) ? success : cuGetErrorName(code, text);
}

int cuInit(unsigned flags) {
  return guarded([&] {
    require(flags == 0, invalid_value, "the flags must be 0");
    create_devices("FUSE_SIM_CUDA_DEVICES", "sm_90,sm_80", describe);
  });
}

int cuDriverGetVersion(int* version) {
  return guarded([&] { *version = setting("FUSE_SIM_CUDA_VERSION", 13000); });
}

int cuDeviceGetCount(int* n) {
  return initialized([&] { *n = devices.size(); });
}

int cuDeviceGet(int* device, int ordinal) {
  return initialized([&] { *device = device_at(ordinal).number; });
}

int cuDeviceGetName(char* name, int length, int device) {
  return initialized([&] { snprintf(name, length, "%s", device_at(device).name().c_str()); });
}

int cuDeviceTotalMem(size_t* bytes, int device) {
  return initialized([&] { *bytes = device_at(device).total_bytes; });
}

int cuDeviceGetAttribute(int* value, int which, int device) {
  return initialized([&] { *value = attribute(device_at(device), which); });
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  return initialized([&] {
    device_at(device).retained++;
    *context = devices[device];
  });
}

int cuDevicePrimaryCtxRelease(int device) {
  return initialized([&] {
    require(device_at(device).retained, invalid_context, "the context is not retained");
    devices[device]->retained--;
  });
}

int cuDevicePrimaryCtxReset(int device) {
  return initialized([&] { reset(device_at(device)); });
}

int cuCtxPushCurrent(void* context) {
  return initialized([&] { context_stack().push_back(context_of(context)); });
}

int cuCtxPopCurrent(void** context) {
  return initialized([&] {
    require(!context_stack().empty(), invalid_context, "no context is current on this thread");
    if (context) *context = context_stack().back();
    context_stack().pop_back();
  });
}

int cuCtxSetCurrent(void* context) {
  return initialized([&] {
    Device* device = context ? context_of(context) : nullptr;
    if (!context_stack().empty()) context_stack().pop_back();
    if (device) context_stack().push_back(device);
  });
}

int cuCtxGetCurrent(void** context) {
  return initialized(
      [&] { *context = context_stack().empty() ? nullptr : context_stack().back(); });
}

int cuCtxGetDevice(int* device) {
  return in_context([&](Device& d) { *device = d.number; });
}

int cuCtxSynchronize() {
  return in_context([](Device& d) {
    drain(d);
    d.check();
  });
}

int cuStreamCreate(void** stream, unsigned flags) {
  return in_context([&](Device& d) { *stream = create_stream(d, flags); });
}

int cuStreamDestroy(void* stream) {
  return in_context([&](Device&) { streams.remove(stream); });
}

int cuStreamSynchronize(void* stream) {
  return in_context([&](Device& d) { wait_for(all_of(stream_of(stream, d))); });
}

int cuStreamQuery(void* stream) {
  return in_context([&](Device& d) { poll(end_of(stream_of(stream, d))); });
}

int cuStreamWaitEvent(void* stream, void* event, unsigned) {
  return in_context([&](Device& d) { enqueue(stream_of(stream, d), {}, {events[event]->mark}); });
}

int cuEventCreate(void** event, unsigned flags) {
  return in_context([&](Device& d) { *event = create_event(d, flags); });
}

int cuEventDestroy(void* event) {
  return in_context([&](Device&) { events.remove(event); });
}

int cuEventRecord(void* event, void* stream) {
  return in_context([&](Device& d) { record(*events[event], stream_of(stream, d)); });
}

int cuCtxRecordEvent(void* context, void* event) {
  return initialized([&] {
    require(setting("FUSE_SIM_CUDA_VERSION", 13000) >= 12050, not_found, "this is new in 12.5");
    record_all_streams(*events[event], *context_of(context));
  });
}

// Nothing here depends on the mode.
int cuThreadExchangeStreamCaptureMode(int* mode) {
  thread_local int current = 0;
  return initialized([&] { std::swap(current, *mode); });
}

int cuEventSynchronize(void* event) {
  return in_context([&](Device&) { wait_for(events[event]->mark); });
}

int cuEventQuery(void* event) {
  return in_context([&](Device&) { poll(events[event]->mark); });
}

int cuEventElapsedTime(float* milliseconds, void* start, void* end) {
  return in_context([&](Device&) { *milliseconds = elapsed(*events[start], *events[end]); });
}

int cuPointerGetAttribute(void* value, int which, Address address) {
  return initialized([&] {
    require(which == 9, invalid_value, "only DEVICE_ORDINAL is simulated");
    *static_cast<int*>(value) = locate(address, 0, Side::on_device)->device;
  });
}

int cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([&](Device& d) { *free = (*total = d.total_bytes) - memory.used(d.number); });
}

int cuMemAlloc(Address* pointer, size_t size) {
  return in_context([&](Device& d) {
    require(size, invalid_value, "the size is 0");
    *pointer = allocate(d, size);
  });
}

int cuMemFree(Address pointer) {
  return in_context([&](Device&) { release(pointer, false); });
}

int cuMemHostAlloc(Address* pointer, size_t size, unsigned) {
  return in_context([&](Device&) { *pointer = memory.allocate(size, host); });
}

int cuMemAllocHost(Address* pointer, size_t size) { return cuMemHostAlloc(pointer, size, 0); }

int cuMemFreeHost(Address pointer) {
  return in_context([&](Device&) { release(pointer, true); });
}

int cuMemcpyHtoD(Address to, const void* from, size_t size) {
  return transfer(device_end(to), host_end(from), size, nullptr, true);
}

int cuMemcpyDtoH(void* to, Address from, size_t size) {
  return transfer(host_end(to), device_end(from), size, nullptr, true);
}

int cuMemcpyDtoD(Address to, Address from, size_t size) {
  return transfer(device_end(to), device_end(from), size, nullptr, true);
}

int cuMemcpy(Address to, Address from, size_t size) {
  return transfer({to, Side::either}, {from, Side::either}, size, nullptr, true);
}

int cuMemcpyHtoDAsync(Address to, const void* from, size_t size, void* stream) {
  return transfer(device_end(to), host_end(from), size, stream, false);
}

int cuMemcpyDtoHAsync(void* to, Address from, size_t size, void* stream) {
  return transfer(host_end(to), device_end(from), size, stream, false);
}

int cuMemcpyDtoDAsync(Address to, Address from, size_t size, void* stream) {
  return transfer(device_end(to), device_end(from), size, stream, false);
}

int cuMemcpyAsync(Address to, Address from, size_t size, void* stream) {
  return transfer({to, Side::either}, {from, Side::either}, size, stream, false);
}

int cuMemsetD8Async(Address to, unsigned char value, size_t n, void* stream) {
  return in_context([&](Device& d) { fill(stream_of(stream, d), to, value, n); });
}

int cuMemsetD32Async(Address to, unsigned value, size_t n, void* stream) {
  return in_context([&](Device& d) { fill(stream_of(stream, d), to, value, n); });
}

int cuMemsetD8(Address to, unsigned char value, size_t n) {
  return cuMemsetD8Async(to, value, n, nullptr);
}

int cuModuleLoadData(void** module, const void* image) {
  return in_context([&](Device& d) { *module = load_module(d, image, runs); });
}

int cuModuleUnload(void* module) {
  return in_context([&](Device&) { modules.remove(module); });
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return in_context([&](Device&) { *function = get_function(module, name); });
}

int cuFuncGetAttribute(int* value, int which, void* function) {
  return in_context([&](Device&) { *value = functions[function]->attribute(which); });
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* n, void* function, int threads, size_t) {
  return in_context([&](Device&) { *n = functions[function]->blocks_per_multiprocessor(threads); });
}

int cuLaunchKernel(void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void* stream_handle, void** parameters, void** extra) {
  return in_context([&](Device& d) {
    const Function& function = *functions[handle];
    auto stream = stream_of(stream_handle, d);
    require(function.loaded().device == &d && stream->device == &d, invalid_handle,
            "the function or the stream belongs to a context that is not current");
    launch(stream, checked_launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                                  shared, parameters, extra));
    single_launches++;
  });
}

// CUDA_KERNEL_NODE_PARAMS.
struct NodeParameters {
  void* function;
  Dim3 blocks, threads;
  unsigned shared;
  void **parameters, **extra;
  void *kernel, *context;  // used only if there is no function
};
static_assert(sizeof(NodeParameters) == 72);

static Launch node_launch(const NodeParameters* given, Device& device) {
  require(given, invalid_value, "the parameters are null");
  const Function& function = *functions[given->function];
  require(function.loaded().device == &device, invalid_value, "the function is another device's");
  return checked_launch(function, given->blocks, given->threads, given->shared, given->parameters,
                        given->extra);
}

int cuGraphCreate(void** graph, unsigned flags) {
  return in_context([&](Device&) { *graph = create_graph(flags); });
}

int cuGraphDestroy(void* graph) {
  return in_context([&](Device&) { graphs.remove(graph); });
}

int cuGraphAddKernelNode(void** node, void* graph, void* const* dependencies, size_t count,
                         const NodeParameters* given) {
  return in_context([&](Device& d) {
    Launch work = node_launch(given, d);
    *node = add_node(graph, dependencies, count, *functions[given->function], std::move(work));
  });
}

int cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags) {
  return in_context([&](Device&) {
    require(flags == 0, invalid_value, "these flags are not simulated");
    *executable = instantiate(graph);
  });
}

int cuGraphExecKernelNodeSetParams(void* executable, void* node, const NodeParameters* given) {
  return in_context([&](Device& d) {
    Launch work = node_launch(given, d);
    update_node(executable, node, *functions[given->function], std::move(work));
  });
}

int cuGraphLaunch(void* executable, void* stream) {
  return in_context([&](Device& d) { launch_graph(executable, stream_of(stream, d)); });
}

int cuGraphExecDestroy(void* executable) {
  return in_context([&](Device&) { executables.remove(executable); });
}

}  // extern "C"
