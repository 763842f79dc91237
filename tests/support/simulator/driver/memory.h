// Device and pinned memory. Device pages are open only while queued work runs, so a host access to
// one is a segmentation fault, as it is with a card.
#pragma once

#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <vector>

#include "error.h"

namespace sim {

using Address = unsigned long long;

constexpr int poison = 0xff;  // a NaN of every width
constexpr int host = -1;      // in place of a device's number
constexpr size_t granule = 1 << 21;

struct Block {
  Address begin;
  size_t capacity;
  int device;
  size_t size = 0;  // the bytes that work may touch, once `loans` has caught up

  // From this ticket on, the block has a new user, who asked for `size` bytes and knows nothing of
  // what they hold. Work runs late, so each loan is applied when its first user runs.
  struct Loan {
    size_t ticket, size;
  };
  std::deque<Loan> loans;
  bool open = false;

  size_t latest_size() const { return loans.empty() ? size : loans.back().size; }
  void* pages() const { return reinterpret_cast<void*>(begin / granule * granule); }
  size_t span() const { return begin % granule + capacity; }
};

class Memory {
 public:
  size_t allocations = 0;
  size_t tickets = 0;  // numbers all queued work, in the order it was given

  Address allocate(size_t size, int device) {
    // Addresses are never reused, and a gap follows each block, so stray pointers hit nothing.
    size_t stride = (size / granule + 3) * granule;
    if (!next_) reserve();
    require(size < arena && stride <= end_ - next_, out_of_memory, "no address space is left");
    Address begin = next_ + 256;  // the alignment that the vendors promise, and no more
    next_ += stride;
    Block& block = blocks_[begin] = Block{begin, size, device};
    if (device == host) {
      mprotect(block.pages(), block.span(), PROT_READ | PROT_WRITE);
      memset(reinterpret_cast<void*>(begin), poison, block.size = size);
    } else {
      block.loans.push_back({tickets, size});
    }
    used_[device] += size;
    allocations++;
    return begin;
  }

  void free(Block& block) {
    mmap(block.pages(), block.span(), PROT_NONE, flags | MAP_FIXED, -1, 0);
    used_[block.device] -= block.capacity;
    blocks_.erase(Address(block.begin));
  }

  size_t used(int device) { return used_[device]; }
  bool owns(Address address) const { return end_ - address - 1 < arena && end_; }

  // The block that holds an address or lies next to it.
  Block* near(Address address) {
    auto after = blocks_.upper_bound(address + granule / 2);
    if (after == blocks_.begin()) return nullptr;
    Block& block = std::prev(after)->second;
    return address < block.begin + block.capacity + granule ? &block : nullptr;
  }

  // Lets the work with this ticket touch a block, until `close`.
  void open(Block& block, size_t ticket) {
    if (block.device == host || block.open) return;
    mprotect(block.pages(), block.span(), PROT_READ | PROT_WRITE);
    block.open = true;
    open_.push_back(&block);
    bool fresh = false;
    for (; !block.loans.empty() && block.loans.front().ticket <= ticket; block.loans.pop_front()) {
      block.size = block.loans.front().size;
      fresh = true;
    }
    if (fresh) memset(reinterpret_cast<void*>(block.begin), poison, block.size);
  }

  void close() {
    for (Block* block : open_) {
      mprotect(block->pages(), block->span(), PROT_NONE);
      block->open = false;
    }
    open_.clear();
  }

 private:
  static constexpr size_t arena = size_t(1) << 44;
  static constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

  void reserve() {
    void* start = mmap(nullptr, arena + granule, PROT_NONE, flags, -1, 0);
    require(start != MAP_FAILED, out_of_memory, "cannot reserve address space; raise ulimit -v");
    next_ = (Address(start) / granule + 1) * granule;
    end_ = next_ + arena;
  }

  Address next_ = 0, end_ = 0;
  std::map<Address, Block> blocks_;
  std::map<int, size_t> used_;
  std::vector<Block*> open_;
};

inline Memory& memory = *new Memory;

inline bool inside(Address address, size_t size, Address begin, size_t extent) {
  return address - begin <= extent && size <= extent - (address - begin);
}

inline std::string out_of_bounds(Address address, size_t size, Address begin, size_t extent) {
  return format("of %zu bytes at offset %lld of a %zu-byte allocation", size,
                static_cast<long long>(address - begin), extent);
}

}  // namespace sim
