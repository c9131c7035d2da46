// A block of device memory, which returns to its pool when it is destroyed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace taichi_like::runtime {

class MemoryPool;

// An address as kernels see it: a host pointer on the CPU, a device pointer on CUDA.
using Address = std::uint64_t;

inline constexpr std::size_t kAllocationAlignment = 256;

// The address of host memory.
inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// The pointer behind an address that the host can touch.
inline std::byte* host_pointer(Address address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A block as a MemorySource returned it.
struct Block {
  Address address = 0;
  std::size_t bytes = 0;
  bool zeroed = false;
};

// May outlive its Device, and may be destroyed on any thread, even while queued kernels use it.
class Allocation {
 public:
  // Only a MemoryPool fills one in; see Device::allocate.
  Allocation(std::size_t size, std::string origin) : size_(size), origin_(std::move(origin)) {}
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  // Never 0, and a multiple of kAllocationAlignment.
  Address address() const { return block_.address; }
  // The bytes that were asked for.
  std::size_t size() const { return size_; }
  // The user's "file:line" that made it.
  const std::string& origin() const { return origin_; }

 private:
  friend class MemoryPool;

  std::size_t size_;
  std::string origin_;
  Block block_;
  std::shared_ptr<MemoryPool> pool_;
  Allocation* previous_ = nullptr;  // the pool's list of live allocations
  Allocation* next_ = nullptr;
};

}  // namespace taichi_like::runtime
