// Stream-ordered pools, which drivers before CUDA 11.2 do not export.
#include <algorithm>

#include "tests/fake_cuda/library/gpu.h"

using namespace fake_cuda;

extern "C" {
#pragma GCC visibility push(default)

int cuMemPoolCreate(void** pool, const int* properties) {
  const Call call(__func__, Needs::kContext);
  if (!gpu().attributes[kMemoryPools] || gpu().driver_version < 11020) {
    return call.misuse("pools are not supported", 801);
  }
  if (properties[0] != 1 || properties[2] != 1 || properties[3] != gpu().selected_device) {
    return call.misuse("not pinned memory on the selected device");
  }
  if (!call.result()) gpu().pools.insert(*pool = new_handle());
  return call.result();
}

int cuMemPoolDestroy(void* pool) {
  const Call call(__func__, Needs::kContext);
  trim_pool();
  return gpu().pools.erase(pool) ? call.result() : call.misuse("no such pool");
}

// Frees that the host has not seen finish stay in the pool.
int cuMemPoolTrimTo(void* /*pool*/, std::size_t /*keep*/) {
  const Call call(__func__, Needs::kContext);
  if (!call.result() && !gpu().busy) trim_pool();
  return call.result();
}

int cuMemPoolGetAttribute(void* /*pool*/, int attribute, std::uint64_t* value) {
  const Call call(__func__, Needs::kContext);
  if (attribute != 5) return call.misuse("not RESERVED_MEM_CURRENT");
  if (!call.result()) *value = gpu().pool_reserved_bytes;
  return call.result();
}

int cuMemAllocFromPoolAsync(Address* address, std::size_t bytes, void* pool, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  if (!gpu().pools.contains(pool)) return call.misuse("no such pool");
  const std::size_t needed = pool_bytes_for(gpu().bytes_of(Memory::Kind::kPooled) + bytes);
  if (needed > gpu().pool_reserved_bytes + gpu().free_bytes()) return 2;
  gpu().pool_reserved_bytes = std::max(gpu().pool_reserved_bytes, needed);
  *address = map_memory(Memory::Kind::kPooled, bytes);
  return 0;
}

int cuMemFreeAsync(Address address, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  gpu().busy = true;
  return unmap_memory(address) ? call.result() : call.misuse("no such allocation");
}

#pragma GCC visibility pop
}
