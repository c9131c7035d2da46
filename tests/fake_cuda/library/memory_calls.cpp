// Plain, managed and mapped host memory, and copies.
#include <bit>
#include <cstring>
#include <iterator>

#include "tests/fake_cuda/library/gpu.h"

using namespace fake_cuda;

namespace {

int check_managed_hint(const Call& call, Address address, std::size_t bytes) {
  if (!gpu().attributes[kConcurrentManagedAccess]) {
    return call.misuse("needs concurrent managed access", 101);
  }
  if (!resolve(address, bytes) || gpu().memory.at(address).kind != Memory::Kind::kManaged) {
    return call.misuse("not managed memory");
  }
  return call.result();
}

int copy_bytes(const Call& call, void* target, const void* source, std::size_t bytes) {
  if (call.result()) return call.result();
  if (!target || !source) return call.misuse("outside any allocation");
  std::memcpy(target, source, bytes);
  gpu().busy = true;
  return 0;
}

}  // namespace

extern "C" {
#pragma GCC visibility push(default)

int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  *free = gpu().free_bytes();
  *total = gpu().total_bytes;
  return 0;
}

int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  if (bytes == 0) return call.misuse("zero bytes");
  if (bytes > gpu().free_bytes()) return 2;
  *address = map_memory(Memory::Kind::kPlain, bytes);
  return 0;
}

int cuMemAllocManaged(Address* address, std::size_t bytes, unsigned flags) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  if (bytes == 0 || flags != 1) return call.misuse("zero bytes, or not attached globally");
  if (!gpu().attributes[kManagedMemory] || !gpu().attributes[kConcurrentManagedAccess]) {
    return call.misuse("the host would get a bus error in this memory", 801);
  }
  *address = map_memory(Memory::Kind::kManaged, bytes);
  return 0;
}

int cuMemFree_v2(Address address) {
  const Call call(__func__, Needs::kContext);
  return unmap_memory(address) ? call.result() : call.misuse("no such allocation");
}

int cuIpcGetMemHandle(void* handle, Address address) {
  const Call call(__func__, Needs::kContext);
  if (!resolve(address, 1)) return call.misuse("outside any allocation");
  const auto& [start, block] = *std::prev(gpu().memory.upper_bound(address));
  if (block.kind != Memory::Kind::kPlain) return 1;
  std::memcpy(handle, &start, sizeof start);
  return call.result();
}

int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  if (bytes == 0 || flags != 2) return call.misuse("zero bytes, or not mapped for the device");
  *memory = resolve(map_memory(Memory::Kind::kHost, bytes), bytes);
  return 0;
}

int cuMemHostGetDevicePointer_v2(Address* address, void* memory, unsigned /*flags*/) {
  const Call call(__func__, Needs::kContext);
  *address = std::bit_cast<Address>(memory);
  return gpu().memory.contains(*address) ? call.result() : call.misuse("no such allocation");
}

int cuMemFreeHost(void* memory) { return cuMemFree_v2(std::bit_cast<Address>(memory)); }

int cuMemAdvise(Address address, std::size_t bytes, int advice, int /*device*/) {
  const Call call(__func__, Needs::kContext);
  gpu().advice.push_back(advice);
  return check_managed_hint(call, address, bytes);
}

int cuMemPrefetchAsync(Address address, std::size_t bytes, int /*device*/, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  if (const int result = check_managed_hint(call, address, bytes)) return result;
  if (bytes > gpu().free_bytes()) return call.misuse("prefetching more than is free");
  gpu().memory.at(address).resident = true;
  return 0;
}

int cuMemcpyDtoHAsync_v2(void* target, Address source, std::size_t bytes, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  return copy_bytes(call, target, resolve(source, bytes), bytes);
}

int cuMemcpyHtoDAsync_v2(Address target, const void* source, std::size_t bytes, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  return copy_bytes(call, resolve(target, bytes), source, bytes);
}

int cuMemcpyDtoH_v2(void* target, Address source, std::size_t bytes) {
  return cuMemcpyDtoHAsync_v2(target, source, bytes, nullptr);
}

int cuMemcpyHtoD_v2(Address target, const void* source, std::size_t bytes) {
  return cuMemcpyHtoDAsync_v2(target, source, bytes, nullptr);
}

int cuMemcpyDtoDAsync_v2(Address target, Address source, std::size_t bytes, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  return copy_bytes(call, resolve(target, bytes), resolve(source, bytes), bytes);
}

int cuMemsetD8Async(Address target, unsigned char value, std::size_t bytes, void* /*stream*/) {
  const Call call(__func__, Needs::kContext);
  if (call.result()) return call.result();
  if (!resolve(target, bytes)) return call.misuse("outside any allocation");
  std::memset(resolve(target, bytes), value, bytes);
  gpu().busy = true;
  return 0;
}

#pragma GCC visibility pop
}
