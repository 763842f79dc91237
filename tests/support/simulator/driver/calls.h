// What both vendors' calls do with memory, modules and launches.
#pragma once

#include "device.h"

namespace sim {

inline Address allocate(Device& device, size_t size) {
  size_t left = device.total_bytes - memory.used(device.number);
  if (size > left) throw Error{out_of_memory, format("out of memory: %zu bytes are free", left)};
  return memory.allocate(size, device.number);
}

inline void release(Address address, bool pinned) {
  if (!address) return;
  Block* block = memory.near(address);
  require(block && block->begin == address && (block->device == host) == pinned, invalid_value,
          "the pointer is not the start of a live allocation of this kind");
  for (Device* device : devices) {
    if (pinned || device->number == block->device) drain(*device);
  }
  memory.free(*block);
}

enum class Side { on_host, on_device, either };

// Checks one end of a copy. Null stands for pageable host memory.
inline Block* locate(Address address, size_t size, Side side) {
  Block* block = memory.near(address);
  require(block || (address && !memory.owns(address)), invalid_value,
          "the pointer is null, freed or far out of bounds");
  bool on_device = block && block->device != host;
  require(side != Side::on_device || on_device, invalid_value, "not a device pointer");
  require(side != Side::on_host || !on_device, invalid_value, "not a host pointer");
  if (block && !inside(address, size, block->begin, block->latest_size())) {
    throw Error{invalid_value,
                "copy " + out_of_bounds(address, size, block->begin, block->latest_size())};
  }
  return block;
}

// Opens one end of a copy, when its turn comes.
inline void* reach(Address address, size_t ticket) {
  if (Block* block = memory.near(address)) memory.open(*block, ticket);
  return reinterpret_cast<void*>(address);
}

struct End {
  Address address;
  Side side;
};

inline End host_end(const void* pointer) { return {Address(pointer), Side::on_host}; }
inline End device_end(Address address) { return {address, Side::on_device}; }

// Follows "API synchronization behavior" in the CUDA driver's manual, taking the least it promises:
// pageable input is staged before the call returns, pinned input is read when the copy runs, and a
// blocking call waits only if it could not otherwise hand host memory back.
inline void copy(const std::shared_ptr<Stream>& stream, End to, End from, size_t size,
                 bool blocking) {
  if (!size) return;
  Block* target = locate(to.address, size, to.side);
  Block* source = locate(from.address, size, from.side);
  if (blocking && !source) wait_for(all_of(stream));
  std::vector<char> staged;
  if (!source) staged.assign((char*)from.address, (char*)from.address + size);
  Mark mark = enqueue(stream, [=, staged = std::move(staged)](size_t ticket) {
    memmove(reach(to.address, ticket), source ? reach(from.address, ticket) : staged.data(), size);
    return Error{};
  });
  if (blocking && (!target || target->device == host || (source && source->device == host))) {
    wait_for(mark);
  }
}

template <class T>
void fill(const std::shared_ptr<Stream>& stream, Address address, T value, size_t count) {
  if (!count) return;
  require(address % sizeof(T) == 0, invalid_value, "the pointer is misaligned");
  locate(address, count * sizeof(T), Side::on_device);
  enqueue(stream, [=](size_t ticket) {
    std::fill_n(static_cast<T*>(reach(address, ticket)), count, value);
    return Error{};
  });
}

struct Loaded {
  std::shared_ptr<Module> module;
  Device* device;
};

struct Function {
  std::weak_ptr<Loaded> owner;
  const Entry* entry;

  Loaded& loaded() const {
    require(!owner.expired(), invalid_handle, "the function's module was unloaded");
    return *owner.lock();
  }

  size_t max_threads() const {
    return std::min<size_t>(entry->max_threads, loaded().device->max_threads);
  }

  // The first two attributes have the same numbers for both vendors.
  int attribute(int which) const {
    require(which == 0 || which == 1, invalid_value, "this attribute is not simulated");
    return which == 0 ? max_threads() : entry->shared_bytes;
  }

  int blocks_per_multiprocessor(int threads) const {
    require(threads > 0, invalid_value, "the block is empty");
    return size_t(threads) > max_threads() ? 0 : std::min(32, 2048 / threads);
  }
};

inline Handles<Loaded>& modules = *new Handles<Loaded>;
inline Handles<Function>& functions = *new Handles<Function>;

inline void* load_module(Device& device, const void* image,
                         bool (*runs)(const Device&, const char*)) {
  require(image, invalid_value, "the image is null");
  require(find_host_build, invalid_image, "the process was not started by tests/simulate.py");
  // The builder needs the GIL, which a thread that waits for the driver may hold.
  driver_mutex.unlock();
  std::string found = find_host_build(image);
  driver_mutex.lock();
  if (found[0] != '/') throw Error{invalid_image, found};
  auto module = std::make_shared<Module>(found.c_str());
  if (!runs(device, module->image->arch)) {
    throw Error{no_binary_for_gpu, format("the binary is for %s, but the device is %s",
                                          module->image->arch, device.arch.c_str())};
  }
  return modules.add(std::make_shared<Loaded>(Loaded{module, &device}));
}

inline void* get_function(void* handle, const char* name) {
  auto& loaded = modules[handle];
  return functions.add(
      std::make_shared<Function>(Function{loaded, &find_entry(*loaded->module, name)}));
}

inline void within(size_t value, size_t limit, Code code, const char* what) {
  if (value > limit)
    throw Error{code, format("%s: %zu, over the limit of %zu", what, value, limit)};
}

inline void check_limits(const Function& function, Dim3 blocks, Dim3 threads, size_t shared) {
  const Device& device = *function.loaded().device;
  require(count(blocks) && count(threads), invalid_value, "the grid or the block is empty");
  within(blocks.x, device.max_grid, invalid_value, "blocks along x");
  within(std::max(blocks.y, blocks.z), device.max_grid_yz, invalid_value, "blocks along y or z");
  within(count(threads), device.max_threads, invalid_value, "threads in a block");
  within(shared + function.entry->shared_bytes, device.shared_bytes, invalid_value,
         "bytes of shared memory");
  within(argument_bytes(*function.entry), device.max_argument_bytes, invalid_value,
         "bytes of arguments");
}

// Copies the arguments now, from `parameters` or else from the packed `buffer`.
inline Launch bind(const Function& function, Dim3 blocks, Dim3 threads, size_t shared,
                   void** parameters, const void* buffer) {
  const Entry& entry = *function.entry;
  std::vector<char> arguments(argument_bytes(entry));
  require(!parameters || !buffer, invalid_value, "both kernelParams and extra were given");
  require(parameters || buffer || arguments.empty(), invalid_value, "no arguments were given");
  for (int i = 0; entry.sizes[i]; i++) {
    const void* from = buffer ? static_cast<const char*>(buffer) + entry.offsets[i] : parameters[i];
    require(from && !memory.owns(Address(from)), invalid_value,
            "kernelParams must hold the address of each argument, not its value");
    memcpy(&arguments[entry.offsets[i]], from, entry.sizes[i]);
  }
  Device& device = *function.loaded().device;
  return {function.loaded().module, &entry,        blocks,          threads, shared,
          std::move(arguments),     device.number, device.warp_size};
}

inline size_t single_launches = 0;  // of kernels, outside any graph

inline void launch(const std::shared_ptr<Stream>& stream, Launch work) {
  enqueue(stream, [work = std::move(work)](size_t ticket) { return run_checked(work, ticket); });
}

inline std::string wrong_size(size_t size, const Entry& entry) {
  return format("%zu bytes of arguments were given, but %s takes %zu", size, entry.name,
                argument_bytes(entry));
}

}  // namespace sim

// The harness calls this when a pool hands out a block, so that the bounds are the array's own and
// recycled memory is poisoned like fresh memory.
extern "C" void sim_lend(sim::Address address, size_t size) {
  std::lock_guard lock(sim::driver_mutex);
  sim::Block* block = sim::memory.near(address);
  if (block && block->begin == address && block->device != sim::host) {
    block->loans.push_back({sim::memory.tickets, std::min(size, block->capacity)});
  }
}
