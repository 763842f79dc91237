// A loaded module: the host build of the text that its binary was compiled from.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <vector>

#include "../kernel/abi.h"
#include "memory.h"

extern "C" void* __tls_get_addr(void*);

namespace sim {

struct Range {
  Address begin = 0;
  size_t size = 0;
};

struct Module {
  void* library;
  const Image* image;
  Range statics;  // its constants and __device__ variables
  size_t shared_bytes = 0;

  explicit Module(const char* path) : library(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    if (!library) throw Error{invalid_image, dlerror()};
    image = static_cast<const Image*>(dlsym(library, "sim_image"));
    link_map* map;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    statics.begin = map->l_addr;
    auto* header = reinterpret_cast<const Elf64_Ehdr*>(map->l_addr);
    auto* segment = reinterpret_cast<const Elf64_Phdr*>(map->l_addr + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++, segment++) {
      if (segment->p_type == PT_LOAD) statics.size = segment->p_vaddr + segment->p_memsz;
      if (segment->p_type == PT_TLS) shared_bytes = segment->p_memsz;
    }
  }

  Range shared_memory() const {
    if (!shared_bytes) return {};
    size_t index[2] = {0, 0};
    dlinfo(library, RTLD_DI_TLS_MODID, &index[0]);
    return {Address(__tls_get_addr(index)), shared_bytes};
  }
};

// The bytes from the first parameter to the end of the last.
inline size_t argument_bytes(const Entry& entry) {
  size_t end = 0;
  for (int i = 0; entry.sizes[i]; i++) end = entry.offsets[i] + entry.sizes[i];
  return end;
}

inline const Entry& find_entry(const Module& module, const char* name) {
  for (const Entry* entry = module.image->entries; entry->name; entry++) {
    if (strcmp(entry->name, name)) continue;
    for (int i = 0; entry->sizes[i] || entry->host_sizes[i]; i++) {
      if (entry->sizes[i] == entry->host_sizes[i]) continue;
      throw Error{invalid_image, format("parameter %d of %s has %zu bytes, but %zu on the host", i,
                                        name, entry->sizes[i], entry->host_sizes[i])};
    }
    return *entry;
  }
  throw Error{not_found, format("the module has no extern \"C\" kernel named %s", name)};
}

// Set by the harness. Gives the path of an image's host build, or a reason why there is none.
inline const char* (*find_host_build)(const void* image);

}  // namespace sim

extern "C" void sim_set_builder(const char* (*builder)(const void*)) {
  sim::find_host_build = builder;
}
